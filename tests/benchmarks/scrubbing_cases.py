"""Made-up, model-labelled texts with credentials, and with wrapped, escaped or garbled values.

A private value stands between ⟦ and ⟧. Every second text of each list is held out.
"""

import re

from tests.benchmarks.scrubbing_data import LabelledSpan, LabelledText

CASES = {
    "secrets": [
        "My password is ⟦hunterGreen42⟧, please reset it.",
        "The wifi password for the guest room is ⟦Otter&Pine77⟧.",
        "I set your temporary password to ⟦plum-kettle-9⟧.",
        "We changed the admin password from ⟦oldMoss1⟧ to ⟦newFern2!⟧ last night.",
        "my password is ⟦sunshine⟧ and it stopped working",
        "The passphrase is '⟦green otters climb slowly⟧'.",
        "Use ⟦Qu1nce!jam⟧ as your password.",
        "pw ⟦v3lvet#moth⟧ should work now",
        "Das Passwort für den Server lautet ⟦Birke!2x⟧.",
        "Mon mot de passe est ⟦lapin-bleu7⟧, merci.",
        "Tu contraseña: ⟦girasol⟧",
        "A senha é ⟦Abacaxi#3⟧.",
        "Пароль: ⟦берёза7⟧",  # noqa: RUF001
        "Je wachtwoord is ⟦fietsbel⟧.",
        "我的密码是⟦lotus88x⟧。",
        "Hasło to ⟦Zubr_44⟧.",
        "DB_PASSWORD=⟦marmot⟧\nDB_PORT=5432",
        "smtp:\n  password: ⟦wet slate roof⟧\n  port: 25",
        '{"clientSecret": "⟦tin roof, rusted⟧", "retries": 3}',
        "<password>⟦p1ne;cone⟧</password>",
        "Server=db;Uid=⟦reporter⟧;Pwd=⟦f0g!horn⟧;Pooling=true",
        "define('DB_PASSWORD', '⟦larkspur⟧');",
        "postgres://⟦svc_app⟧:⟦p%40ss/w0rd⟧@db:5432/shop",
        "redis://:⟦heronsnest⟧@cache:6379/0",
        "mysql -u ⟦backup⟧ -p⟦Gr4vel⟧ shop",
        "curl -u ⟦deploy⟧:⟦wren-song⟧ localhost/status",
        "tool login --password ⟦thistle⟧ --verbose",
        "sshpass -p '⟦cold tea 5⟧' ssh gateway",
        "CREATE USER ⟦auditor⟧ IDENTIFIED BY '⟦bramble⟧';",
        "POST /session?pass=⟦m%26m%20pie⟧&next=home 302",
        "Authorization: Bearer ⟦kq.ZtrWvbNm-xx⟧",
        "Authorization: Basic ⟦dG9rd3U6cGx1bQ==⟧",
        "It fails with ⟦ghp_qWzRtYuKpLmNbVcXsDfGhJkLqAzW⟧ in the header.",
        "try ⟦sk-proj-Zk_rTqWm-vNbXcLpQ7sDfGhYjUu⟧ instead",
        "I pasted ⟦wJq/rXUtnFbMI+KzMDtNG/bPxRfiCYzqLmWvTe⟧ by mistake.",
        "cookie ⟦eyJhbGciOiJub25lIn0.eyJzdWIiOiJ4In0.c2ln⟧ was rejected",
        "⟦-----BEGIN PRIVATE KEY-----\nbWFkZSB1cA\nkey\n-----END PRIVATE KEY-----⟧\nIt is old.",
        "export AWS_SECRET_ACCESS_KEY=⟦abcd/efgh+ijkl⟧",
        "The login is ⟦ivaldt⟧ / ⟦Mapl3!leaf⟧ for now.",
        "Your new password is:\n\n⟦Tern-4-Rock⟧\n\nPlease change it.",
    ],
    "user names": [
        "Login for the portal is username: ⟦ivaldt84⟧ password: ⟦Tr0ub-maple!7⟧",
        "My username is ⟦quietfox⟧ and I cannot sign in.",
        "Reach him on Skype as ⟦live:tokwu_79⟧.",
        "Her Discord is ⟦mossy#4417⟧ these days.",
        "Logs are in C:\\Users\\⟦tokwu⟧\\Documents and /home/⟦mdenholm⟧/notes.txt.",
        'File "/Users/⟦rpike⟧/code/app.py", line 3',
        '{"path": "c:\\\\users\\\\⟦nbright⟧\\\\temp"}',
        "Open D:\\Users\\⟦mary ann⟧\\Desktop first.",
        "Access was denied to ⟦CORP\\tokwu⟧ again.",
        "Run it as ⟦northside\\j.hale⟧ instead.",
        "sshd: Failed password for ⟦gfinch⟧ from the gateway",
        "session opened for user ⟦pvoss⟧ by cron",
        "Benutzername: ⟦kbrandt⟧",
        "Mi usuario es ⟦lpardo_2⟧.",
        "level=info user=⟦baker⟧ action=save",
        "I am logged in as ⟦dunlin⟧ on the laptop.",
        "It is in ~⟦wpell⟧/bin now.",
        "See /mnt/c/Users/⟦okeel⟧ for it.",
    ],
    "wrapped": [
        "For anything urgent please ring ⟦(415) 555-\n0132⟧ today.",
        "> please ring ⟦+44 113\n> 496 0123⟧ today",
        "For anything urgent please ring ⟦415 555\n0132⟧ today.",
        "The card is ⟦4321 8765 4321\r\n8760⟧ as before.",
        "> > write to ⟦irena.valdt@\n> > example.org⟧ soon",
        "Write to ⟦irena.\nvaldt@example.org⟧ soon.",
        "Write to ⟦irena.val=\ndt@example.org⟧ soon.",
        "Please ring ⟦415 55=\r\n5 0132⟧ today.",
        "Write to ⟦irena.val\ndt@example.org⟧ soon.",
        "Pay into ⟦GB00 TEST\n6016 1331 9268 19⟧ today.",
        "We met ⟦Margaret Thorn-\nbury⟧ there.",
        "> We then spoke to ⟦Tobias\n> Baker⟧ about it.",
        "She moved to the house at ⟦48 Alder\nRow⟧ last week.",
        "Open ⟦https://firm.example/reset/ab\ncd9/x⟧ to go on.",
        "The password is ⟦plum-\nkettle-9⟧ for now.",
        "She was born on ⟦1978-03-\n14⟧ at home.",
    ],
    "escaped or garbled": [
        "Unsubscribe with email=⟦irena.valdt%40example.org⟧&id=7 in the form.",
        "next=%2Fu%3Fmail%3D⟦irena.valdt%2540example.org⟧ was sent",
        "Please tell ⟦ZoÃ« HÃ¥kansson⟧ and ⟦JosÃ© MuÃ±oz⟧ tomorrow.",
        "Please tell ⟦FranÃƒÂ§ois LefÃƒÂ¨vre⟧ tomorrow.",
        "Please tell ⟦Zo&euml; H&#229;kansson⟧ tomorrow.",
        "Write to ⟦irena&#46;valdt&#x40;example.org⟧ soon.",
        "Please tell ⟦J=C3=BCrgen B=C3=B6hm⟧ tomorrow.",
        "Please tell ⟦Ren=E9e M=FCller⟧ tomorrow.",
        "search?tel=⟦%2B1%20415%20555%200132⟧&page=2",
        "search?name=⟦Zo%C3%AB+H%C3%A5kansson⟧&page=2",
        "Please tell ⟦J\ufffdrgen B\ufffdhm⟧ tomorrow.",
        "Please tell ⟦Zo\\u00eb H\\u00e5kansson⟧ tomorrow.",
        "Open ⟦https://firm.example/my%20pay%20slip⟧ now.",
        "Please ring ⟦415&nbsp;555&nbsp;0132⟧ today.",
    ],
    "coordinates and fields": [
        "She lives at ⟦47.252876, -122.444290⟧ now.",
        "The pin is at (⟦-33.8679,151.2073⟧) on the map.",
        "Meet at ⟦47°15'10.4\"N 122°26'39.4\"W⟧ at noon.",
        "It lies at ⟦N 47° 15.173' W 122° 26.657'⟧ on the chart.",
        '{"lat": ⟦47.25⟧, "lng": ⟦-122.44⟧}',
        "It lies at ⟦48,1372° N, 11,5756° E⟧ on the chart.",
        "Card ⟦4321 8765 4321 8760⟧ exp ⟦09/27⟧, and the other one ends in ⟦4417⟧.",
        "It is valid thru ⟦11/29⟧ only.",
        "Charge ⟦4321876543218760⟧ ⟦03/28⟧ please.",
        "Expiry date: ⟦7/26⟧",
        "PID|1||⟦448812⟧^^^HOSP^MR||⟦VALDT^IRENA^M⟧||⟦19840307⟧|F",
        "NK1|1|⟦STONE^OYELARAN⟧|SPO",
        "PID|1||⟦448814⟧^^^HOSP^MR||⟦BAKER^TOBIAS⟧||⟦19791123⟧|M",
        "PatientName: ⟦Field^Marisol⟧",
    ],
    "harmless": [
        "Our password policy requires 12 characters.",
        "Please reset your password before you leave.",
        "The password is incorrect.",
        "Your password is too short, and the username is already taken.",
        "Forgot your password? Click the link below.",
        "Passwords are stored as salted hashes.",
        "The password must be an 8-character string.",
        "Send a password-protected file to the front desk.",
        "password_min_length = 12\nmax_tokens = 256",
        "password = os.environ['SECRET']",
        "password: ${PASSWORD}\nusername: <your name>",
        "Password: required",
        "The secret is patience.",
        "The key is to keep a token amount.",
        "User: how do I boil an egg?",
        "The user interface is slow, and the login page is down.",
        "mkdir -p build && sort -u names",
        "Files go in /home or in the shared folder.",
        "Bake at 180° for 25 minutes, then turn it 90°.",
        "The losses were 0.4312, 0.3977 and 0.3514.",
        "120\n340\n560\n780",
        "It is 50%off, and size=40px or x^2.",
        "Call getElementsByTagNameAndClass on it.",
        "The offer expires soon, and 3/4 of it is gone.",
    ],
}


def parse_case(case, is_held_out=False):
    """Return the text without its brackets, and the spans that they marked."""
    text = ""
    spans = []
    for index, piece in enumerate(re.split("[⟦⟧]", case)):
        if index % 2:
            spans.append(LabelledSpan(len(text), len(text) + len(piece), "PRIVATE"))
        text += piece
    return LabelledText(text, spans, is_held_out)


def read_made_up_cases():
    """Return the labelled texts by their kind."""
    return {
        kind: [parse_case(case, index % 2 == 1) for index, case in enumerate(cases)]
        for kind, cases in CASES.items()
    }
