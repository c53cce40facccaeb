"""A bundle: a folder with a manifest, one ONNX file per network, a reference case and a model card."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from models.errors import ModelError
from models.files import replacing
from models.nnunet.manifest import Layout, NnUnetPreprocessing
from models.preprocessing.cbct import ConeBeamPreprocessing
from models.preprocessing.ct import Preprocessing
from models.preprocessing.radiograph import RadiographPreprocessing

SHIPPED_BUNDLES = Path(__file__).with_name("bundles")
MANIFEST_NAME = "manifest.json"
CARD_NAME = "MODEL_CARD.md"

P = TypeVar("P")


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class StoredFile(_Record):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "StoredFile":
        with path.open("rb") as file:
            return cls(name=path.name, sha256=hashlib.file_digest(file, "sha256").hexdigest())


class Network(_Record):
    file: StoredFile
    architecture: Literal["unet", "heatmaps"] | Layout = "unet"
    widths: tuple[int, ...]
    input_channels: int = 1
    input_shape: tuple[int, ...]
    outputs: tuple[str, ...]
    output_stride: int = 1  # input samples for each output sample, along every axis
    int8_limits: dict[str, float] = {}  # of each convolution's input, if the network was measured to bear int8

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return 1, self.input_channels, *self.input_shape

    @property
    def output_shape(self) -> tuple[int, ...]:
        return len(self.outputs), *(count // self.output_stride for count in self.input_shape)


class Evidence(_Record):
    """One measurement of one output, through the whole pipeline."""

    output: str
    images: Literal["real", "simulated", "real, model-labelled"]  # only the first lifts a hold
    dataset: str
    cases: int
    scores: dict[str, float]


class Manifest(_Record):
    format: Literal[1] = 1
    pipeline: str
    version: str = Field(pattern=r"^[\w.+-]{1,32}$")
    preprocessing: Preprocessing | RadiographPreprocessing | ConeBeamPreprocessing | NnUnetPreprocessing
    networks: dict[str, Network]
    reference: StoredFile
    training: tuple[str, ...]  # one line for each run, oldest first
    trained_on: tuple[str, ...] = ()  # a content digest of each real training scan, none of which may serve as evidence
    evidence: tuple[Evidence, ...] = ()

    @property
    def files(self) -> tuple[StoredFile, ...]:
        return self.reference, *(network.file for network in self.networks.values())

    @property
    def imported(self) -> bool:
        return isinstance(self.preprocessing, NnUnetPreprocessing)


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        try:
            manifest = Manifest.model_validate_json((folder / MANIFEST_NAME).read_text(encoding="utf-8-sig"))
            for stored in manifest.files:
                if StoredFile.of(folder / stored.name) != stored:
                    raise ModelError(f"{folder / stored.name} does not match its checksum. Copy the bundle again.")
        except (OSError, UnicodeError, ValidationError) as error:
            raise ModelError(f"{folder} is not a usable model bundle: {error}") from error
        return cls(folder, manifest)

    @property
    def identity(self) -> str:
        """The version with a digest of the weights, which two different models never share."""
        digests = "".join(network.file.sha256 for network in self.manifest.networks.values())
        if self.manifest.imported:  # the same weights may be imported with other settings
            digests += self.manifest.preprocessing.model_dump_json()
        return f"{self.manifest.version}+{hashlib.sha256(digests.encode()).hexdigest()[:8]}"

    def preprocessing(self, kind: type[P]) -> P:
        declared = self.manifest.preprocessing
        if not isinstance(declared, kind):
            raise ModelError(f"The preprocessing in {self.folder} does not suit the {self.manifest.pipeline} pipeline.")
        return declared

    def path_of(self, network: Network) -> Path:
        return self.folder / network.file.name

    def save(self) -> None:
        with replacing(self.folder / MANIFEST_NAME) as file:
            file.write(f"{self.manifest.model_dump_json(indent=2)}\n".encode())

    def with_evidence(self, new: list[Evidence]) -> "Bundle":
        replaced = {(item.output, item.dataset) for item in new}
        kept = [item for item in self.manifest.evidence if (item.output, item.dataset) not in replaced]
        return Bundle(self.folder, self.manifest.model_copy(update={"evidence": (*kept, *new)}))
