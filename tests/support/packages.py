"""Small packages as files, so that real installs need no registry."""

import gzip
import io
import json
import tarfile
import zipfile


def wheel_files(version, files):
    info = f"words-{version}.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: words\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    return {**files, f"{info}/RECORD": "".join(f"{path},,\n" for path in files)}


def wheel(version, word):
    """The path and the content of a package whose `words.WORD` is this word."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, text in wheel_files(version, {"words.py": f"WORD = {word!r}"}).items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"vendor/words-{version}-py3-none-any.whl", content.getvalue()


def tarball(folder, files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"{folder}/{path}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return gzip.compress(content.getvalue(), mtime=0)


def node_package(version, word):
    manifest = json.dumps({"name": "words", "version": version})
    return tarball("package", {"package.json": manifest, "index.js": f"exports.word = '{word}';"})
