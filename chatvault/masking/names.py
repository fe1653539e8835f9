"""What the name of a variable, field, flag or command says about the values near it."""

from enum import IntEnum
from functools import lru_cache

from chatvault.masking.patterns import pattern


class Holds(IntEnum):
    NOTHING = 0
    PASSWORD = 1  # chosen by a person, so anything may be one
    TOKEN = 2  # made by a machine
    PERHAPS = 3  # only a long random value counts
    LOGIN = 4  # no name of a secret, but of something that takes one


def _words(words: str) -> frozenset[bytes]:
    return frozenset(words.encode().split())


_WORD = pattern(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These count at the end of a longer word too.
_PASSWORD_ENDS = tuple(
    _words(
        "password passwd passphrase passcode pwd secret passwort kennwort wachtwoord contrasena contrasenya "
        "losenord passord salasana adgangskode motdepasse zugangscode"
    )
)
_TOKEN_ENDS = (b"token", b"credential", b"credentials", b"authorization", b"bearer", b"schluessel")
_PASSWORDS = _words(
    "dbpass requirepass storepass keypass masterauth userpass adminpass rootpass sshpass authpass bindpw rootpw dbpw "
    "pass pw psw pswd pword passw psk pin mnemonic passe mdp senha clave parola parol haslo heslo sifre jelszo sandi "
    "lozinka geslo geheim geheimnis segredo secreto segreto mima"
)
_TOKENS = _words(
    "auth appid phpsessid jsessionid cred creds tok tkn scrt secr sec pat jwt totp otp hmac pepper mfa "
    "jeton credenciales zugangsdaten"
)
_KEYS = _words("key sk chave cle clef chiave sleutel klucz llave anahtar nyckel")
_LOGINS = _words(
    "login logon signin authenticate connect connection conn dsn bind username sudo kinit chpasswd htpasswd smbpasswd "
    "pgpass netrc mysql mysqli mariadb psql postgres postgresql mongo mongosh mongodb redis amqp sqlplus sqlcmd jdbc "
    "odbc pdo ldap ldapsearch ldapadd ldapmodify smtp imap ftp sftp lftp smbclient rabbitmqctl wifi wpa ssid vpn "
    "community acl openssl keytool keystore unlock decrypt encrypt secure admin cipher bcrypt "
    "su passin passout"
)
# Outside ASCII, a word is known by its beginning. Each is given in lower case.
FOREIGN = {
    stem: kind
    for kind, stems in {
        Holds.PASSWORD: "contraseña hasło şifre lösenord jelszó khẩu парол κωδικός סיסמ مرور رمز पासवर्ड "
        "密码 密碼 口令 パスワード パスフレーズ 合言葉 暗証 비밀번호 비번 암호 패스워드",
        Holds.TOKEN: "токен секрет 密钥 秘钥 密鑰 金鑰 令牌 凭证 トークン シークレット 秘密 토큰 "
        "schlüssel clé ключ キー",
    }.items()
    for stem in stems.split()
}
_SPLIT_LOGINS = [own.split() for own in (b"wi fi", b"key store", b"key tool", b"pass in", b"pass out")]
# Every name that holds something has one of these words, or ends a word with one of those stems.
TELLING_WORDS = _PASSWORDS | _TOKENS | _KEYS | _LOGINS | _words("codes phrase fi")
TELLING_STEMS = (*_PASSWORD_ENDS, *_TOKEN_ENDS, b"key")

_SECRET_KEYS = _words(
    "api secret access private priv auth app application master encryption enc signing sign license licence account "
    "subscription service admin client consumer shared preshared hmac jwt aes crypto session deploy write role "
    "recovery unseal webhook ingest integration activation product stream"
)
_OPEN = _words(
    "public pub publishable site cache primary foreign sort partition row object idempotency host lookup index map "
    "socket project storage translation dedupe next page continuation pagination sync cursor cancel cancellation "
    "resume eos bos pad unk sep cls mask start end stop hashed max min num gpg per input output total"
)
_TWO_WORDS = [
    own.split() for own in (b"secret id", b"recovery codes", b"backup codes", b"seed phrase", b"recovery phrase")
]
_CREDENTIALS = _words("auth cred creds credential credentials credenciales zugangsdaten")  # a password or a token
_COUNTED = _words("keys tokens passes")
_SWITCHES = _words("has is use show hide forgot")
_NOT_PASS = _words("first second third last next single multi two one render by low high band all should will tests")
# These also abbreviate seconds, a pattern, a socket and a chip's leg.
_AMBIGUOUS = _words("sec pat sk pin")
# After the telltale word, these leave its meaning as it is.
_VARIANTS = _words(
    "prod production dev staging test live local old new value val base data str string b hex confirmation "
    "banco db bd admin root api plain raw code phrase"
)
# These make the value a fact about a secret, or about anything else.
_FACTS = _words(
    "id ids name names file path dir url uri endpoint type kind length len size count limit hash digest sha checksum "
    "fingerprint arn ref prefix suffix header field label pattern regex re format version expiry expires at ttl "
    "algorithm alg env var error message address usage policy method mode provider domain user username chars"
)
_PUBLIC = _FACTS - _words("env var error message at re") | _words(
    "uid uuid guid sid oid cid rev revision commit tree parent blob object etag md integrity nonce cursor signature "
    "sig host hostname server database schema table bucket region image tag branch build trace span request req run "
    "job session checkpoint serial thumbprint public pub pubkey publishable site challenge state boundary slug class "
    "href src model author owner email account addr wallet tx txid rsa ed nistp iv salt accept idempotency "
    "cache next page continuation pagination sync resume socket hashed title date time h container pod video"
)


def words_in(name: bytes) -> list[bytes]:
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(maxsize=4096)
def holds(name: bytes) -> Holds:
    """What a value with this name is."""
    return _holds(words_in(name))


@lru_cache(maxsize=4096)
def suggests(name: bytes) -> Holds:
    """What may stand near this name, which may also be that of a list, a command or a function."""
    words = words_in(name)
    if words[-2:] in _TWO_WORDS:
        return Holds.PASSWORD
    kind = _holds(words)
    if words and words[-1] in _CREDENTIALS:
        return Holds.PASSWORD
    # Most compounds are of a map's keys or a model's tokens.
    is_plain = len(words) == 1 or (len(words) > 1 and words[-2] in _SECRET_KEYS)
    if kind is Holds.NOTHING and words and words[-1].endswith(b"s") and (is_plain or words[-1] not in _COUNTED):
        kind = _holds([*words[:-1], words[-1][:-1]])
    is_login = not _LOGINS.isdisjoint(words[-2:]) or words in _SPLIT_LOGINS
    return Holds.LOGIN if kind in (Holds.NOTHING, Holds.PERHAPS) and is_login else kind


@lru_cache(maxsize=4096)
def is_public(name: bytes) -> bool:
    """Whether a value with this name is an id, a hash or another thing that merely looks like a secret."""
    words = words_in(name)[-3:]
    if not words or suggests(name) in (Holds.PASSWORD, Holds.TOKEN):
        return False
    last = words[-1]
    if last in (b"key", b"token"):
        return not _OPEN.isdisjoint(words)
    return last in _PUBLIC or last.removesuffix(b"s") in _PUBLIC or last.endswith((b"hash", b"sum"))


def _holds(words: list[bytes]) -> Holds:
    for place in reversed(range(len(words))):
        kind = _word_holds(words[place], words[place - 1] if place else b"")
        if kind is not None:
            rest = words[place + 1 :]
            if kind is Holds.NOTHING or b"public" in words[:place][-2:]:
                return Holds.NOTHING
            if rest and (words[place] in _AMBIGUOUS or (words[place] == b"pass" and not place)):
                return Holds.PASSWORD if words == [b"pin", b"code"] else Holds.NOTHING
            if _VARIANTS.issuperset(rest):
                return kind
            return Holds.PERHAPS if _FACTS.isdisjoint(rest) else Holds.NOTHING
    return Holds.NOTHING


def _word_holds(word: bytes, before: bytes) -> Holds | None:
    if word.endswith(_PASSWORD_ENDS) or word in _PASSWORDS:
        kind = Holds.NOTHING if word == b"pass" and before in _NOT_PASS else Holds.PASSWORD
    elif word.endswith(_TOKEN_ENDS) or word in _TOKENS:
        kind = Holds.TOKEN
    elif word in _KEYS:
        kind = Holds.TOKEN if before in _SECRET_KEYS else Holds.PERHAPS
    elif word.endswith(b"key") and word[:-3] in _SECRET_KEYS:
        kind = Holds.TOKEN
    else:
        return None
    is_open = before in _SWITCHES or (before in _OPEN and not word.endswith((b"password", b"secret")))
    return Holds.NOTHING if is_open else kind
