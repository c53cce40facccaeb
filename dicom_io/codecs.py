"""imagecodecs as pydicom's decoder plugin: alone it covers every JPEG family, and it frees the GIL."""

import imagecodecs
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

PLUGIN = "imagecodecs"

_DECODERS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, imagecodecs.jpeg8_decode),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
    # htj2k_decode is faster, but accepts half a frame and can kill the process on a damaged one.
    **dict.fromkeys(
        (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K),
        imagecodecs.jpeg2k_decode,
    ),
}
DECODER_DEPENDENCIES = dict.fromkeys(_DECODERS, ("imagecodecs",))  # pydicom's plugin interface


def is_available(syntax: str) -> bool:
    return syntax in _DECODERS


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    # The JPEG decoder would invent the rest of a frame that was cut short.
    if b"\xff\xd9" not in frame[-8:]:
        raise ValueError("the compressed frame is cut short")
    pixels = _DECODERS[runner.transfer_syntax](frame)
    return bytes(pixels.astype(runner.pixel_dtype, copy=False).tobytes())


for _syntax in _DECODERS:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
