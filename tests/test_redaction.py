import pytest

from ace_agent.redaction import redact

# Joined at run time, so that secret scanners do not take this file for a leak.
SECRETS = [
    ("key ", "sk-" + "proj-Ab12" * 4, ""),
    ("", "ghp_" + "a1" * 18, " pushes"),
    ("", "AKIA" + "ABCD" * 4, ""),
    ("", "AIza" + "Sy1-" * 9, ""),
    ("", "eyJhbGciOiJI." + "eyJzdWIiOiIx.c2lnbmVk", ""),
    ("Authorization: Bearer ", "abc123def456ghi789", ""),
    ("DB_PASSWORD=", "swordfish", " make"),
    ('{"api_key": "', "opensesame", '"}'),
    ("my password is ", "hunter22", ""),
    ("postgres://", "app:s3cret", "@db/shop"),
    ("", "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIabc\n-----END RSA PRIVATE KEY-----", ""),
    ("mail ", "kim.lee+x@mail.example.co.uk", "."),
    ("メールは", "kim@example.jp", "です"),
    ("card ", "4111 1111 1111 1111", "."),
    ("卡号", "4111111111111111", "。"),
    ("", "3782 822463 10005", ""),
    ("ring ", "+44 20 7946 0958", " now"),
    ("", "(415) 555-0132", ""),
    ("", "415-555-0132", "."),
    ("", "020 7946 0958", ""),
    ("7,", "415-555-0134", ",4242"),
    ("Name,", "+14155550134", ",x"),
    ('{"phones": ["', "4155550134", '"]}'),
    ("first\\n", "sk-" + "abcDEF12" * 3, "\\nlast"),
    ("first\\n", "415-555-0134", ""),
    ('{"password": "', "$uperS3cret!", '"}'),
    ('{\\"password\\": \\"', "Tr0ub;dor&3 horse", '\\"}'),
    ("Authorization: Token ", "9944b09199c62bcf9418", ""),
    ("bearer ", "9f8e7d6c5b4a39281706", ""),
    ("a=b; sessionid=", "38afes7a8fe7aa8bb92c", "; Path=/"),
    ("/v1?key=", "9f8e7d6c5b4a39281706", "&page=2"),
    ("?sv=2022&sig=", "AbC123dEf456GhI789%3D", ""),
    ("SECRET_KEY_BASE=", "9f8e7d6c5b4a39281706", ""),
    ("", "SG." + "ngeVfQFYQlKU0ufo8x" + ".TwL2iGABf9DHoTf-09kq", ""),
    ("https://hooks.slack.com/services/", "T0000/B0000/XXXXabcd1234", ""),
    ("mysql --password ", "hunter2x", " shop"),
    ("curl -u admin:", "hunter2x", " localhost"),
    ("?email=", "kim.lee%40example.com", ""),
    ("", "josé@müller.example", ""),
    ("call me on ", "4155550132", ""),
]
HARMLESS = [
    "Revenue was $1,200,000.50 on 2026-12-25 at 10:30, up 12.5%.",
    "Cash flows of 9000 10000 11000 and a ratio of 0.4111111111111111.",
    "Order 1234567890123 on 192.168.100.200, version 10.200.3000.",
    "token = os.environ['API_TOKEN']; password: required; secret=$SECRET",
    "Run git clone git@example.com:shop/app.git with sk-learn-compatible-models.",
    'password="${DB_PASSWORD}", secret="$SECRET", key="customer_identifier", logo@2x.png',
    "Totals: 12,415,555,013 and 3,100-200-3000,500; sort key=created_at_2026_utc.",
    "The password is forgotten, and the token is expired.",
]


@pytest.mark.parametrize(("before", "secret", "after"), SECRETS)
def test_a_secret_goes_and_its_surroundings_stay(before, secret, after):
    redacted = redact(before + secret + after)
    assert redacted in {
        f"{before}[{kind}]{after}" for kind in ("key", "secret", "email", "card", "phone")
    }
    assert redact(redacted) == redacted


@pytest.mark.parametrize("text", HARMLESS)
def test_figures_and_code_stay(text):
    assert redact(text) == text
