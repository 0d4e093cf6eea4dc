"""Finds passwords and user names by their place in a URL, a command, a log or a path."""

from collections.abc import Iterator

import regex

from locket_app.data.scrub.credential_words import TEMPLATE_FIELD
from locket_app.data.scrub.lexicon import Lexicon
from locket_app.data.scrub.spans import EntityType, Span

_TYPE_BY_GROUP: dict[str, EntityType] = {"user": "USER_NAME", "secret": "SECRET"}

# Commands whose -u and -p are a user and a password
_LOGIN_COMMANDS = r"""mysql\w{0,6}|mariadb|psql|pg_dump|mongo\w{0,7}|sqlcmd|curl|sshpass|sudo|login
    |smbclient|mosquitto_[ps]ub"""
_SECRET_ARGUMENT = r"""(?:'(?P<secret>[^'\n]{1,200})' | "(?P<secret>[^"\n]{1,200})"
    | (?P<secret>[^\s'"-]\S{0,200}))"""
_ACCOUNT = r"[\p{L}\d_][\w.$-]{0,63}(?<![.-])"
_AFTER_LOGIN_COMMAND = rf"(?<=\b(?:{_LOGIN_COMMANDS})\ (?:[^\n|;&]{{0,200}}\ )?-.)"
_SYNTAX = [
    regex.compile(pattern, regex.VERBOSE)
    for pattern in (
        # "postgres://ann:s3cret@host"
        r"""://(?P<user>[^\s:/@]{0,100}+)
            (?::(?!\d{1,5}/)(?P<secret>[^\s"<>]{1,200}))?@(?=[\w\[])""",
        # "curl -u ann:s3cret", "mysql -uann -ps3cret"
        rf"""\ (?:-[uU]{_AFTER_LOGIN_COMMAND}\ ?|--user[\ =])["']?(?P<user>{_ACCOUNT})
            (?:[:%](?P<secret>[^\s"']{{1,200}}))?""",
        rf"\ -[pP]{_AFTER_LOGIN_COMMAND}\ ?(?!\d{{1,5}}\b){_SECRET_ARGUMENT}",
        rf"\bredis-cli\ (?:[^\n|;&]{{0,200}}\ )?-a\ {_SECRET_ARGUMENT}",
        rf"\bssh\ (?:-\S{{1,20}}\ ){{0,4}}-l\ (?P<user>{_ACCOUNT})",
        # SQL
        rf"""\b(?i:identified\ (?:with\ \w{{1,40}}\ )?by)
            \ (?:(?<=BY\ )|(?=["'])){_SECRET_ARGUMENT}""",
        rf"""\b(?:CREATE|ALTER|DROP)\ (?:USER|LOGIN)\ ["']?(?P<user>{_ACCOUNT})""",
        # An HTTP header
        r"""(?:\b(?i:authorization)["']?[:=]\ ?["']?\p{L}{3,10}|\bBearer(?=\ \S{16}))
            \ (?P<secret>[\w.~+/=-]{6,4000})(?<!\.)""",
        # A log of logins
        rf"""\b(?:Failed|Accepted)\ (?:password|publickey)\ for\ (?:invalid\ user\ )?
            (?P<user>{_ACCOUNT})""",
        # A home folder, whose name may have spaces if the path goes on
        rf"""(?:(?:\b[A-Za-z][:$]|/[a-z])[\\/]{{1,2}}(?i:users|documents\ and\ settings|benutzer)
            | [\\/]Users | \\(?:home|users)
            | (?<![\w.-])/(?:(?:usr|export|var|mnt|data)/)?home\d?
            | /var/(?:spool/)?mail | /run/media)
            [\\/]{{1,2}}(?!(?i:public|default|shared|all\ users|user(?:name)?)(?![\w.-]))
            (?P<user>{_ACCOUNT}(?:(?:[\ '][\w.-]{{1,30}}){{1,2}}(?=[\\/]))?(?:~\d)?)""",
        r"(?<!\S)~(?P<user>[a-z][\w.-]{1,31})/",
    )
]
# "CORP\ann", but not a path, a file or a key of the registry
_DOMAIN_AND_USER = regex.compile(
    rf"""(?<![\w\\/:.%$-])(?!HK[A-Z_]{{2}})[A-Za-z][A-Za-z\d-]{{1,14}}\\{{1,2}}
    (?=\p{{L}}[\w.])(?!u\p{{AHex}}{{4}}|x\p{{AHex}}{{2}})(?P<user>(?>{_ACCOUNT}))
    (?![\\{{])(?<!\.(?i:exe|dll|txt|log|ini|py|pdf|docx?))""",
    regex.VERBOSE,
)


def find_credentials_by_syntax(text: str, lexicon: Lexicon) -> Iterator[Span]:
    """Yield the spans of secrets and user names. The spans may overlap."""
    for pattern in _SYNTAX:
        for match in pattern.finditer(text):
            for group, value in match.groupdict().items():
                if value and not TEMPLATE_FIELD.fullmatch(value):
                    yield Span(match.start(group), match.end(group), _TYPE_BY_GROUP[group])
    for match in _DOMAIN_AND_USER.finditer(text):
        if not _is_escape_and_word(match["user"], lexicon):
            yield Span(match.start(), match.end(), "USER_NAME")


def _is_escape_and_word(user: str, lexicon: Lexicon) -> bool:
    """Return whether what follows a backslash is an escaped line break or tab, and then a word."""
    word = user[1:]
    is_word = word[:1].isupper() or (len(word) > 2 and lexicon.is_common_word(word))
    return user[0] in "nrt" and is_word
