"""What the migrations work out for the rows of release 0.3.0 is what the node would have noted at the time."""

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from node.index.database import database_url
from node.operations import review
from tests.helpers.dashboard import Clinic, dicom_file

DERIVED = [
    "SELECT id, study_date, birth_date, sex, issuer FROM series WHERE id IN (SELECT series_id FROM result)",
    "SELECT id, pipeline FROM series WHERE pipeline IS NOT NULL",
    "SELECT series_id, state, results, at, turnaround_seconds FROM milestone",
    "SELECT subject, pipeline, model, verdict FROM review",
    "SELECT study_uid, patient_id, patient_name FROM audit_patient",
    "SELECT words FROM audit_patient WHERE patient_id = 'ANN'",
]


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_counts_dates_and_the_patient_search_are_filled_in(tmp_path, server):
    with Clinic(tmp_path) as clinic:
        facts = {"StudyDate": "20240229", "PatientBirthDate": "19800131", "PatientSex": "F", "IssuerOfPatientID": "H1"}
        clinic.withdraw(clinic.send("Ann", AccessionNumber="A1", **facts))
        clinic.release(clinic.send("Bea", is_held=True))
        review.reject(clinic.caller(), clinic.send("Cy", is_held=True), [], "It is wrong")
        clinic.send("Di", pixels="blank")
        clinic.upload("a.dcm", dicom_file())
        clinic.settle()
        (folder := tmp_path / "old").mkdir()
        engine = sa.create_engine(database_url(folder, server), poolclass=sa.NullPool)
        with clinic.sessions.kw["bind"].connect() as new, engine.begin() as old:
            (migrations := Config()).set_main_option("script_location", "node.index:migrations")
            migrations.attributes.update(connection=old, data_dir=tmp_path)
            command.upgrade(migrations, "0008")
            for name in ("study", "series", "instance", "result", "delivery", "state_change", "audit_event"):
                target, source = (sa.Table(name, sa.MetaData(), autoload_with=side) for side in (old, new))
                rows = new.execute(sa.select(*(source.c[column.name] for column in target.c))).mappings()
                old.execute(target.insert(), list(map(dict, rows)))
            command.upgrade(migrations, "head")
            for query in DERIVED:
                filled, noted = (sorted(map(tuple, side.execute(sa.text(query)))) for side in (old, new))
                assert filled == noted and filled, query
            assert tuple(old.execute(sa.text(f"{DERIVED[0]} ORDER BY id")).first()) == (1, *facts.values())
            spared = old.scalars(sa.text("SELECT id FROM study WHERE retained_from > 0 ORDER BY id")).all()
            assert spared == [1, 3, 4], "the time of the refused ones begins with the upgrade"
