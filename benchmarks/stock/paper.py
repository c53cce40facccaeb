"""The time that the canal paper's own network would take on its full grid of patches."""

import math
import time

import torch
from torch import nn

PATCH, VOXEL_MM, TIMED_PATCHES = 80, 0.3, 2


def patches_in(shape, spacing_mm):
    return math.prod(math.ceil(count * mm / VOXEL_MM / PATCH) for count, mm in zip(shape, spacing_mm, strict=True))


def patch_seconds():
    """The paper's U-Net at the widths of its published code, in eager torch. Weights do not affect the time."""

    def twice(first, middle, last):
        pairs = ((first, middle), (middle, last))
        return nn.Sequential(
            *(nn.Sequential(nn.Conv3d(a, b, 3, padding=1), nn.BatchNorm3d(b), nn.ReLU()) for a, b in pairs)
        )

    down = nn.ModuleList(
        twice(*widths) for widths in ((1, 32, 64), (64, 64, 128), (128, 128, 256), (256, 256, 512))
    ).eval()
    enlarge = [nn.ConvTranspose3d(a, b, 2, stride=2) for a, b in ((513, 512), (256, 256), (128, 128))]
    up = nn.ModuleList(twice(3 * width, width, width) for width in (256, 128, 64)).eval()
    position, head = nn.Linear(6, (PATCH // 8) ** 3), nn.Conv3d(64, 1, 3, padding=1)

    def predict(values):
        skips = []
        for level, block in enumerate(down):
            values = block(nn.functional.max_pool3d(values, 2) if level else values)
            skips.append(values)
        values = torch.cat([skips.pop(), position(torch.rand(6)).view(1, 1, *values.shape[2:])], 1)
        for grow, block in zip(enlarge, up, strict=True):
            values = block(torch.cat([grow(values), skips.pop()], 1))
        return head(values).sigmoid()

    seconds = []
    with torch.inference_mode():
        for _ in range(TIMED_PATCHES):
            started = time.perf_counter()
            predict(torch.rand(1, 1, PATCH, PATCH, PATCH))
            seconds.append(time.perf_counter() - started)
    return min(seconds)
