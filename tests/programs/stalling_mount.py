"""Usage: stalling_mount.py FOLDER MOUNT FLAG

Shows FOLDER's files at MOUNT. While the file FLAG exists, it takes each request and gives no answer,
so that its caller can't even be killed.
"""

import os
import sys
import time

import fusepy

folder, mount, flag = map(os.path.abspath, sys.argv[1:])


class Stalling(fusepy.Operations):
    def __call__(self, operation, *arguments):
        while os.path.exists(flag):
            time.sleep(0.1)
        return super().__call__(operation, *arguments)

    def getattr(self, path, handle=None):
        facts = os.stat(folder + path)
        return {name: getattr(facts, name) for name in ("st_mode", "st_nlink", "st_size")}

    def read(self, path, size, offset, handle):
        with open(folder + path, "rb") as file:
            return os.pread(file.fileno(), size, offset)


fusepy.FUSE(Stalling(), mount, allow_other=True, ro=True)
