"""What the name of a variable, field or flag says about its value."""

from enum import Enum
from functools import lru_cache

from chatvault.masking.patterns import pattern


class Holds(Enum):
    NOTHING = 0
    PASSWORD = 1  # chosen by a person, so anything may be one
    TOKEN = 2  # made by a machine
    PERHAPS = 3  # only a long random value counts


def _words(words: bytes) -> frozenset[bytes]:
    return frozenset(words.split())


_WORD = pattern(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORDS = (b"password", b"passwd", b"passphrase", b"passcode", b"pwd", b"secret")
_JOINED_PASS = _words(b"dbpass requirepass storepass keypass masterauth userpass adminpass rootpass")
_TOKENS = (b"token", b"credential", b"credentials", b"authorization", b"bearer")
_SECRET_KEYS = _words(
    b"api secret access private priv auth app application master encryption signing license licence account "
    b"subscription service admin client consumer shared preshared hmac jwt aes crypto session deploy write role"
)
_OPEN = _words(
    b"public pub publishable site cache primary foreign sort partition row object idempotency host lookup index map "
    b"socket project "
    b"storage translation dedupe next page continuation pagination sync cursor cancel cancellation resume "
    b"eos bos pad unk sep cls mask start end stop hashed max min num gpg"
)
_SWITCHES = _words(b"has is use show hide forgot")
_NOT_PASS = _words(b"first second third last next single multi two one render by low high band all should will tests")
# After the telltale word, these leave its meaning as it is.
_VARIANTS = _words(b"prod production dev staging test live local old new value base data str string b hex confirmation")
# And these make the value a fact about the secret.
_FACTS = _words(
    b"id ids name names file path dir url uri endpoint type kind length len size count limit hash digest sha checksum "
    b"fingerprint arn ref prefix suffix header field label pattern regex re format version expiry expires at ttl "
    b"algorithm alg env var error message address usage policy code method mode provider domain user username chars"
)


@lru_cache(maxsize=1024)
def holds(name: bytes) -> Holds:
    words = [word.lower() for word in _WORD.findall(name)]
    for place in reversed(range(len(words))):
        kind = _word_holds(words[place], words[place - 1] if place else b"")
        if kind is not None:
            rest = words[place + 1 :]
            if (
                kind is Holds.NOTHING
                or b"public" in words[:place][-2:]
                or (words[place] == b"pass" and not place and rest)
            ):
                return Holds.NOTHING
            if _VARIANTS.issuperset(rest):
                return kind
            return Holds.PERHAPS if _FACTS.isdisjoint(rest) else Holds.NOTHING
    return Holds.NOTHING


def _word_holds(word: bytes, before: bytes) -> Holds | None:
    if word.endswith(_PASSWORDS) or word in _JOINED_PASS:
        kind = Holds.PASSWORD
    elif word in (b"pass", b"pw"):
        kind = Holds.NOTHING if before in _NOT_PASS else Holds.PASSWORD
    elif word.endswith(_TOKENS) or word == b"auth":
        kind = Holds.TOKEN
    elif word == b"key":
        kind = Holds.TOKEN if before in _SECRET_KEYS else Holds.PERHAPS
    elif word.endswith(b"key") and word[:-3] in _SECRET_KEYS:
        kind = Holds.TOKEN
    else:
        return None
    is_open = before in _SWITCHES or (before in _OPEN and not word.endswith((b"password", b"secret")))
    return Holds.NOTHING if is_open else kind
