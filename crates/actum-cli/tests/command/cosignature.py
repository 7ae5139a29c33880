"""Checks the last line of a signed note against a key, as c2sp.org/tlog-cosignature says."""

import hashlib
import struct
import sys
from base64 import b64decode

from cryptography.hazmat.primitives.asymmetric import ed25519, mldsa

name, _, encoded = sys.argv[1].encode().split(b"+", 2)
key = b64decode(encoded)
origin, size, root, *_, line = sys.stdin.buffer.read().splitlines()
blob = b64decode(line.split()[2])
assert blob[:4] == hashlib.sha256(name + b"\n" + key).digest()[:4]
time, signature = int.from_bytes(blob[4:12]), blob[12:]
if key[0] == 4:
    message = b"cosignature/v1\ntime %d\n%s\n%s\n%s\n" % (time, origin, size, root)
    ed25519.Ed25519PublicKey.from_public_bytes(key[1:]).verify(signature, message)
    print("ed25519")
else:
    layout = f">12s{len(name) + 1}pQ{len(origin) + 1}pQQ32s"
    message = struct.pack(
        layout, b"subtree/v1\n", name, time, origin, 0, int(size), b64decode(root)
    )
    mldsa.MLDSA44PublicKey.from_public_bytes(key[1:]).verify(signature, message)
    print("ml-dsa")
