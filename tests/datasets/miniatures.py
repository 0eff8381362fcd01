"""Miniature datasets, as dictionaries of file contents, and functions that pack them."""

import io
import subprocess
import tarfile
import zipfile
from functools import cache

import numpy as np
from PIL import Image

from textonlib.datasets.registry import KTH_TIPS_CLASSES
from textonlib.datasets.scenes import MSRC_COLOURS


def encode_image(pixels, file_format="PNG"):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, file_format)
    return content.getvalue()


@cache
def make_image_file(seed, file_format="PNG", shape=(8, 8)):
    return encode_image(np.random.default_rng(seed).integers(0, 256, shape, np.uint8), file_format)


def make_kth_tips(prefix="", classes=2, seed=0):
    return {
        f"{prefix}{number}-scale_{i // 9 + 1}_im_{i % 9 + 1}_grey.png": make_image_file(
            seed + label + i
        )
        for label, number in enumerate(list(KTH_TIPS_CLASSES)[:classes])
        for i in range(81)
    }


def make_uiuc(classes, numbers=range(1, 41), prefix=""):
    return {
        f"{prefix}T{label:02}/T{label:02}_{i:02}.jpg": make_image_file(label + i, "JPEG")
        for label in classes
        for i in numbers
    }


def make_outex(prefix):
    lists = {
        "problems.txt": "1\n000\n",
        "000/classes.txt": "2\ncanvas 0 1\ntile 1 1\n",
        "000/train.txt": "4\n" + "".join(f"{i:06}.ras {i % 2}\n" for i in range(4)),
        "000/test.txt": "2\n000004.ras 0\n000005.ras 1\n",
    }
    files = {name: text.encode() for name, text in lists.items()}
    files |= {f"images/{i:06}.bmp": make_image_file(i, "BMP") for i in range(6)}
    return {prefix + name: content for name, content in files.items()}


def make_msrc():
    truth = np.array(list(MSRC_COLOURS.values())[:3], np.uint8).repeat(40, 0)[:, None].repeat(50, 1)
    return {
        "photos/1_1_s.bmp": make_image_file(0, "BMP", truth.shape),
        "photos/1_2_s.bmp": make_image_file(1, "BMP", truth.shape),
        "labels/1_1_s_GT.bmp": encode_image(truth, "BMP"),
    }


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def pack_zip(files):
    body = io.BytesIO()
    with zipfile.ZipFile(body, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return body.getvalue()


def pack_tar(files):
    """Pack files; a str instead of bytes creates a symbolic link to that path."""
    body = io.BytesIO()
    with tarfile.open(fileobj=body, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type = tarfile.SYMTYPE
                member.linkname = content
                content = b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return body.getvalue()


def run_git(directory, *arguments):
    options = [
        "-c",
        "user.name=Test",
        "-c",
        "user.email=test@example.org",
        "-c",
        "commit.gpgsign=0",
    ]
    command = ["git", "-C", directory, *options, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit_files(directory, files):
    run_git(write_files(directory, files), "init")
    run_git(directory, "add", "-A")
    run_git(directory, "commit", "-m", "Add files")
    return run_git(directory, "rev-parse", "HEAD")
