"""What people do with studies. The dashboard, its API and `jawnode studies` all call these functions."""
