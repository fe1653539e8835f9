"""Passwords that only the command shows to be one: `curl -u`, `mysql -p`, `redis-cli -a`, SQL's IDENTIFIED BY."""

import re

from chatvault.masking.triggers import Scan
from chatvault.masking.values import Value, is_literal, mask_value, read_inside, read_value

_LOOK_BACK = 120
_USER_FLAG = re.compile(rb"""(?:[uU] ?|user[ =])(\\?["'])?[^\s:"']{0,48}:""")
# What may stand between each command and its flag for a password.
_TAKES_P = re.compile(rb"(?:\b(?:login|mongo[a-z]*|mosquitto_[ps]ub) [^\n|;&]*|sshpass )-p \Z|sqlcmd [^\n|;&]*-P \Z")
_TAKES_JOINED_P = re.compile(rb"(?:mysql|mariadb|7z)[a-z-]* (?:[^\n|;&]|(?<=\\)\n)*\Z")
_REDIS = re.compile(rb"cli(?: [^\n|;&]{0,100}?)? -a ")


def after_flag(scan: Scan, at: int) -> None:
    data = scan.data
    first = max(at - _LOOK_BACK, 0)
    if data[at] in b"uU":
        user = _USER_FLAG.match(data, at)
        if user and data.find(b"curl", first, at) >= 0:
            _mask(scan, read_inside(scan, user.end(), user[1]))
            # Some services take a key as the user's name, and no password.
            name = user[0].partition(user[1] or b" ")[2][:-1]
            if len(name) >= 24 and name.isalnum() and data[user.end() : user.end() + 1] in b" \"'\\\n":
                _mask(scan, Value(user.end() - 1 - len(name), user.end() - 1, name, False, False))
    elif data.startswith(b" ", at + 1):
        if _TAKES_P.search(data[first : at + 2]):
            _mask(scan, read_value(scan, at + 2))
    elif data[at] == ord("p") and _TAKES_JOINED_P.search(data[first:at]):
        _mask(scan, read_value(scan, at + 1))


def after_redis(scan: Scan, at: int) -> None:
    if flag := _REDIS.match(scan.data, at):
        _mask(scan, read_value(scan, flag.end()))


def after_identified_by(scan: Scan, at: int) -> None:
    if scan.data[max(at - 11, 0) : at + 3].lower() == b"identified by ":
        value = read_value(scan, at + 3)
        if value.quoted and scan.data[value.start - 1] != ord("`"):
            _mask(scan, value)


def _mask(scan: Scan, value: Value) -> None:
    is_port_mapping = value.text.replace(b":", b"").isdigit() and b":" in value.text
    if len(value.text) >= 3 and is_literal(value.text) and not is_port_mapping:
        mask_value(scan, value)
