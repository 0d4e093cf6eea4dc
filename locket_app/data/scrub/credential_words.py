"""The words that announce a password, a token or a user name, as verbose regular expressions."""

import regex

from locket_app.data.scrub.words import FUNCTION_WORDS, word_set

# These always mean a password, and may end a longer word: "PGPASSWORD", "Datenbankpasswort".
PASSWORD = r"pass[\ _-]?(?:word|phrase|code)|passwd"
FOREIGN_PASSWORD = r"""passwort|kennwort|mot\ de\ passe
    |contrase[ñn]a|palavra[\ -]passe|wachtwoord|l[öo]senord|adgangskode|kodeord|passord|salasana
    |jelsz[óo]|парол[ьяеи]\w?|κωδικός(?:\ πρόσβασης)?|kata\ sandi|mật\ khẩu|密码|密碼|口令
    |パスワード|비밀번호|סיסמה|كلمة\ (?:المرور|السر)|पासवर्ड"""
# These mean a password only as whole words.
SHORT_PASSWORD = r"pwd?|psw|pswd|psk|mdp|senha|has[łl]o|heslo|[şs]ifre(?:m|niz|si)?"
# These name a secret, but a sentence about one seldom ends with a plain word that is its value.
TOKEN = r"""(?:api|access|secret|private|licen[cs]e|auth|account|encryption|signing|master|recovery
    |product|wi-?fi|wpa2?|app|shared)[\ _.-]?(?:key|token|secret)|client[\ _-]?secret"""
# These have everyday meanings too.
AMBIGUOUS_SECRET = r"""token|secret|pass|credentials?|creds|clave|parola|session[_-]?id|otp
    |(?-i:(?<=[A-Z]_)KEY)"""

USER_NAME = r"""user[\ _-]?(?:name|id)|(?:log[io]n|account|screen)[\ _-]?name|log[io]n[\ _-]?id
    |gamertag|(?:logged|signed|log|sign)\ ?(?:in|on)\ as"""
FOREIGN_USER_NAME = r"""(?:be)?nutzername|anmeldename|nom\ d['\u2019]utilisateur|identifiant
    |nombre\ de\ usuario|nome\ (?:de\ usu[áa]rio|utente)|gebruikersnaam|användarnamn|bru[gk]ernavn
    |käyttäjätunnus|nazwa\ użytkownika|kullanıcı\ adı|логин|имя\ пользователя|用户名|账号
    |ユーザー名|아이디"""  # noqa: RUF001
AMBIGUOUS_USER = r"""(?:pg|db)?user|usr|uid|log[io]n|handle|nick(?:name)?|skype|discord
    |telegram|instagram|snapchat|twitter|github|reddit|tiktok|wechat"""
AMBIGUOUS_FOREIGN_USER = r"benutzer|utilisateur|usu[áa]rio|utente|gebruiker|użytkownik|пользователь"

# The word before a value in a sentence: "is", in several languages
COPULAS = word_set("is was remains ist lautet war est es era é è är er on jest je это")

# A variable, a call or a template's field: "${PASS}", "<your name>", "os.environ[", "****"
TEMPLATE_FIELD = regex.compile(
    r"""\$\{.*|\$\(.*|\$[A-Z_]+|\{\{.*|\{\w*\}?|%\w+%|%s|<[\w\ -]*>?|\[[A-Z_]*\]?|[\W_]*|[xX]{3,}
    |[a-z_.]+(?:\(|\[["']).*|(?:self|this|args|config|settings|process|request)\.[\w.]+""",
    regex.VERBOSE,
)
# What people say about a password or a user name, in the place of its value
NOT_VALUES = FUNCTION_WORDS | word_set(
    """true false null nil undefined empty blank string str text int bool varchar optional default
    wrong correct incorrect invalid valid right weak strong long short secure insecure safe unsafe
    easy hard simple complex same different new old good bad fine ready due gone lost stolen known
    unknown forgotten taken hidden broken set reset sent kept unique case-sensitive sensitive public
    private mandatory necessary important enough mine still always down slow active inactive free
    temporary permanent random here click enter type use see ask choose minimum maximum n/a tbd
    follows usual well soon password username user name email e-mail required expired missing
    encrypted hashed redacted changed
    falsch richtig korrekt abgelaufen ungültig gültig sicher unsicher erforderlich leer vergessen
    incorrecte invalide expiré obligatoire requis faible oublié incorrecta incorrecto correcta
    inválida inválido obligatoria segura débil incorreta errada obrigatória fraca errata sbagliata
    scaduta onjuist fout verlopen verplicht fel неверный"""
)
