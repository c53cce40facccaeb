"""The stand-in node with its dashboard, and what people do on it."""

from io import BytesIO
from unittest.mock import patch

from PIL import Image

from node.config.settings import Web
from node.operations import downloads, review, uploads, withdrawal
from node.web import Dashboard, serving
from tests.helpers import stand_in
from tests.helpers.node_process import free_ports
from tests.helpers.stand_in import StandInNode
from tests.helpers.web import add_accounts


class Clinic(StandInNode):
    def __init__(self, folder, server=None):
        super().__init__(folder, rejection_notes=False, server=server)
        self._count = 0
        self.enter_context(patch.object(uploads, "call_in_child", lambda work, *values, seconds: work(*values)))

    def serve(self):
        """Returns the dashboard's address."""
        self.config = self.config.model_copy(update={"web": Web(port=free_ports(1)[0], idle_minutes=600)})
        Image.new("L", (8, 2)).save(png := BytesIO(), "PNG")
        self.enter_context(patch.object(downloads, "picture", lambda *_: png.getvalue()))  # its objects have no pixels
        add_accounts(self.sessions)
        self.enter_context(serving(self.config, [], Dashboard(self.config, self.sessions)))
        return f"http://127.0.0.1:{self.config.web.port}"

    def send(self, patient="Ann", *, is_held=False, pixels="first", study=None, deliver=True, **attributes):
        """A new study, or the image of `study` again. Returns the study's number."""
        self._count += not study
        self.parts, plain = {"": ("It is unvalidated.",) if is_held else ()}, stand_in._instance
        uids = {"study": f"1.1.{study or self._count}", "series": f"1.4.{study or self._count}"}
        with patch.object(stand_in, "_instance", lambda **given: plain(**given | attributes)):
            self.receive(patient, pixels=pixels, **uids)
        self.work_off()
        if deliver:
            self.deliver()
        return study or self.study_numbers()[-1]

    def upload(self, name, content):
        done = uploads.upload(self.caller(), name, [content])
        self._count += len(done.study_ids)
        return done

    def result(self, study):
        return self.series(study).results[0]

    def release(self, study):
        review.release(self.caller(), study, [])
        self.deliver()

    def withdraw(self, study, result=None):
        withdrawal.withdraw(self.caller(), study, [(result or self.result(study)).id], "It is wrong")


def dicom_file(patient="Una"):
    uids = dict.fromkeys(("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"), stand_in.IMAGE)
    uids["SOPClassUID"] = stand_in.uid.CTImageStorage  # which its header alone does not rule out
    instance = stand_in._instance(PatientName=patient, PatientID=patient, ImageComments="uploaded", **uids)
    instance.save_as(content := BytesIO(), enforce_file_format=True)
    return content.getvalue()
