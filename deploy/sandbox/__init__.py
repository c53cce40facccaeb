"""`make sandbox`: the node behind a real Orthanc, and OHIF to look at the results, without containers."""
