"""Usage: stalling_mount.py FOLDER MOUNT FLAG

Shows FOLDER's files at MOUNT. While the file FLAG exists, it takes each request and gives no
answer, so that its caller can't even be killed.
"""

import os
import sys
import time
from pathlib import Path

import fusepy

folder, mount, flag = (Path(argument).resolve() for argument in sys.argv[1:])


class Stalling(fusepy.Operations):
    def __call__(self, operation, *arguments):
        while flag.exists():
            time.sleep(0.1)
        return super().__call__(operation, *arguments)

    def getattr(self, path, _handle=None):
        facts = (folder / path.lstrip("/")).stat()
        return {name: getattr(facts, name) for name in ("st_mode", "st_nlink", "st_size")}

    def read(self, path, size, offset, _handle):
        with (folder / path.lstrip("/")).open("rb") as file:
            return os.pread(file.fileno(), size, offset)


fusepy.FUSE(Stalling(), str(mount), allow_other=True, ro=True)
