"""Hide each plant's numbers under masks that cancel in the sum of all plants.

Each pair of plants agrees on a secret by X25519, and derives a stream of random numbers from it with HKDF and ChaCha20.
One of the two adds the stream to its numbers and the other subtracts it, modulo 2^64. One plant's numbers are then
uniform noise, and so is any sum that lacks a plant. These are the pairwise masks of secure aggregation, with no
recovery from a plant that drops out.

Sums modulo 2^64 are exact only for integers, so the numbers are first rounded to fixed point. Those integers are called
*words* here.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from fedtwin_twins.contract import Floats

Words = NDArray[np.uint64]

_WORD: Final = np.dtype("<u8")
_LARGEST_SUM: Final = 2.0**62
# Each derived key is used for one message only, so its nonce can be constant.
_STREAM_NONCE, _SEAL_NONCE = bytes(16), bytes(12)


class NoiseError(ValueError):
    """The masks of a sum did not cancel, or one of its parts was damaged."""


def to_words(numbers: Floats, resolution: float, plants: int) -> Words:
    """Return the numbers as whole multiples of `resolution`, followed by their sum as a checksum.

    Raise `OverflowError` if a number is not finite, or so large that a sum over this many plants could overflow.
    """
    multiples = np.rint(numbers / resolution)
    if not (np.abs(multiples) < _LARGEST_SUM / plants).all():
        raise OverflowError("a number is too large for a masked sum")
    words = multiples.astype(np.int64).view(np.uint64)
    return np.concatenate([words, words.sum(keepdims=True)])


def add_up(masked: Sequence[Words], resolution: float) -> Floats:
    """Return the sum of the numbers behind all plants' masked words, or raise `NoiseError`.

    The sum of the checksums equals the checksum of the sum, unless a mask is left over or a word was changed by chance.
    """
    if len({(words.shape, words.dtype) for words in masked}) != 1 or masked[0].dtype != _WORD or masked[0].ndim != 1:
        raise NoiseError("the plants' replies differ in form")
    total: Words = np.sum(masked, axis=0, dtype=np.uint64)
    if not total.size or total[:-1].sum() != total[-1]:
        raise NoiseError("the masks do not cancel")
    return np.asarray(total[:-1].view(np.int64) * resolution, float)


class PairwiseMasks:
    """One plant's secrets with each plant of a run. They exist only in memory.

    `public_keys` has every plant's key for this run, in an order that all agree on. `session` is a hash of all that the
    plants announced, so plants that were told different things share no secret.

    Each method takes a `context`, which names the request. Masks cancel only among plants that give the same context,
    and a plant must never use one context for two different sets of numbers.
    """

    def __init__(self, private_key: X25519PrivateKey, public_keys: Sequence[bytes], session: bytes) -> None:
        self.plants, self._session = len(public_keys), session
        self._own_index = public_keys.index(private_key.public_key().public_bytes_raw())
        self._secrets = [private_key.exchange(X25519PublicKey.from_public_bytes(key)) for key in public_keys]

    def mask(self, words: Words, context: bytes) -> Words:
        """Return the words with the stream of each later partner added, and that of each earlier one subtracted."""
        masked, zeros = words.copy(), bytes(words.nbytes)
        for partner in range(self.plants):
            if partner == self._own_index:
                continue
            cipher = Cipher(ChaCha20(self._key(partner, b"mask " + context), _STREAM_NONCE), mode=None)
            stream = np.frombuffer(cipher.encryptor().update(zeros), _WORD)
            masked = masked + stream if partner > self._own_index else masked - stream
        return masked

    def seal(self, words: Words, context: bytes) -> tuple[str, ...]:
        """Mask the words, and return a copy for each plant that only that plant can read.

        This is for sums that the plants need. The coordinator passes the copies on, but cannot read or alter them.
        """
        masked = self.mask(words, context).astype(_WORD).tobytes()
        return tuple(
            self._sealing_cipher(partner, self._own_index, context).encrypt(_SEAL_NONCE, masked, None).hex()
            for partner in range(self.plants)
        )

    def unseal(self, sealed: Sequence[str], context: bytes) -> list[Words]:
        """Return the masked words that each plant sealed for this one, or raise `NoiseError`."""
        if len(sealed) != self.plants:
            raise NoiseError("a partner's part is missing")
        try:
            opened = [
                self._sealing_cipher(sender, sender, context).decrypt(_SEAL_NONCE, bytes.fromhex(text), None)
                for sender, text in enumerate(sealed)
            ]
            return [np.frombuffer(each, _WORD) for each in opened]
        except (InvalidTag, ValueError):
            raise NoiseError("a partner's part was altered, or answers another request") from None

    def _sealing_cipher(self, partner: int, sender: int, context: bytes) -> ChaCha20Poly1305:
        """Return the cipher for one direction between this plant and a partner. `sender` is one of the two."""
        return ChaCha20Poly1305(self._key(partner, b"seal %d " % sender + context))

    def _key(self, partner: int, purpose: bytes) -> bytes:
        return HKDF(SHA256(), length=32, salt=self._session, info=purpose).derive(self._secrets[partner])
