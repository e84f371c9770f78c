import hashlib
import pickle
import random
import subprocess
import sys
import unicodedata

import pytest

from ace_agent import AcePlugin
from ace_agent.redaction import PLACEHOLDER, name_part, pseudonym, redact, redact_and_clip
from ace_agent.settings import load_settings
from benchmarks.redaction import items
from tests.support.host import Host, agent
from tests.support.model_server import add, delta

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
    ("mysql -uroot -p", "hunter2x", " shop"),
    ("redis-cli -h db -a ", "hunter2x", " ping"),
    ("sshpass -p '", "hunter2x", "' ssh db"),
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
    'For "GDP", call calculate with {"expression": "4300000000 + 2100000000"}',
    'call calculate with {"expression": "(0.06-0.025)/0.7"}',
    'call calculate with {"expression": "200000000/150000"}',
    'I called calculate({"expression": "(0.15 - 0.025) / 0.25"})',
]
# Each id, and whether release 569a0bb made a digest of it in `pseudonym` and in `name_part`.
RELEASED_IDS = [
    ("kim", False, False),
    ("user-42", False, False),
    ("550e8400-e29b-41d4-a716-446655440000", False, False),
    ("kim@example.com", True, True),
    ("help@example.org", True, True),
    ("git@example.com", False, True),
    ("+14155550132", True, True),
    ("+9991234567", True, True),
    ("4155550132", False, False),
    ("415-555-0132", True, True),
    ("415.555.0132", True, True),
    ("0123456789", True, True),
    ("0000-0000-0000", True, True),
    ("02139-4307", True, True),
    ("01-02-2026-10", False, False),
    ("2019-2020-2021-2022", True, True),
    ("4111111111111111", True, True),
    ("4111111111111112", False, False),
    ("order-4111111111111111", True, True),
    ("order 0207946095", True, True),
    ("tel4155550132", True, True),
    ("phone_id4155550132", False, False),
    ("415\xa0555\xa00132", False, True),
    ("+44\xa020\xa07946\xa00958", False, True),
    ("DB_PASS=x", False, True),
    ("**Password:** x", False, True),
    ("token=abcdef", True, True),
    ("token: abcdef", False, True),
    ("password=a.b_cdef", False, True),
    ('secret="a b c"', True, True),
    ("key=9f8e7d6c5b4a3928", True, True),
    ("Bearer abc123def456", True, True),
    ("db://a:b@c", True, True),
    ("--password abcd", True, True),
    ("xoxb-" + "0" * 10, True, True),
    ("a" * 49, False, True),
    ("zoë", False, True),
    ("", False, True),
]
TUNING = list(items("tuning"))
SEPARATORS = [
    character
    for character in map(chr, range(0x10000))
    if unicodedata.category(character) in ("Zs", "Pd")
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


def test_the_tuning_half_has_no_miss_and_no_false_alarm():
    results = [(item, redact(item.text)) for item in TUNING]
    assert [after for item, after in results if item.is_missed(after)] == []
    assert [after for item, after in results if item.is_harmed(after)] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**Password:** x", "**Password:** [secret]"),
        ("DB_PASS=x make", "DB_PASS=[secret] make"),
        ("DB_PASS=\nDB_USER=kim", "DB_PASS=\nDB_USER=kim"),
        ("token=" + "a1" * 5000 + " next", "token=[secret] next"),
        ("Kim (+44 20 7946 0958)", "Kim ([phone])"),
        ("1. 020 7946 0958\n2) 020 7946 0959", "1. [phone]\n2) [phone]"),
        ("01 23 45 67 89", "[phone]"),
        ('call find with {"who": "4155550132"}', 'call find with {"who": "[phone]"}'),
        ("Phone: 370 9100", "Phone: [phone]"),
        ("order 88213 415-555-0132", "order 88213 [phone]"),
        ("The card on this order is 4111 1111 1111 1111", "The card on this order is [card]"),
        ("Phone for delivery: 415-555-0132", "Phone for delivery: [phone]"),
        ("sku,phone\n0207946095,4155550132", "sku,phone\n0207946095,[phone]"),
    ],
    ids=lambda text: text[:20],
)
def test_exactly_the_value_goes(text, expected):
    assert redact(text) == expected


def test_every_space_and_dash_may_part_a_number():
    for separator in [*SEPARATORS, "\u200b", "\u2212", "&nbsp;", "&#8211;", "\\u00a0"]:
        assert redact(separator.join(["4111", "1111", "1111", "1111"])) == "[card]"
        assert redact(separator.join(["+44", "20", "7946", "0958"])) == "[phone]"
        assert redact(separator.join(["415", "555", "0132"])) == "[phone]"


def test_redacting_twice_changes_nothing():
    chance = random.Random(0)
    for _ in range(500):
        parts = [item.text[chance.choice([0, 0, 5]) :] for item in chance.choices(TUNING, k=3)]
        once = redact(chance.choice([" ", "\n", ", ", "|", ""]).join(parts))
        assert redact(once) == once
        assert "[" not in PLACEHOLDER.sub("", once) or "[" in "".join(parts)


def test_a_known_secret_counts_only_with_its_name():
    assert redact("Password: guest", known="The demo has Password: guest.") == "Password: guest"
    assert redact("Password: guest", known="Greet each guest.") == "Password: [secret]"


def test_the_libraries_are_loaded_only_for_a_candidate():
    code = (
        "import sys; from ace_agent.redaction import redact; redact('Order 12 on 2026-01-02');"
        "assert not {'phonenumbers', 'stdnum'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("allowed", ["", "@example.com, help@example.org, +1 415 555 0132"])
def test_stored_ids_are_those_of_the_release(allowed):
    load_settings(redact_allow=allowed)
    for identifier, is_hidden, is_hidden_in_names in RELEASED_IDS:
        digest = "sha256:" + hashlib.sha256(identifier.encode()).hexdigest()[:32]
        assert pseudonym(identifier) == (digest if is_hidden else identifier)
        assert name_part(identifier) == (digest if is_hidden_in_names else identifier)


@pytest.mark.parametrize(
    ("entry", "kept", "other"),
    [
        ("Help@Example.org", "HELP@example.ORG", "selfhelp@example.org"),
        ("help@example.org", "?to=help%40example.org", "help@example.org.example.com"),
        ("@example.org", "kim@Example.org", "kim@notexample.org"),
        ("@example.org", "kim@example.org", "kim@mail.example.org"),
        ("@example.org", "kim@example.org", "password=a1@example.org"),
        ("+44 20 7946 0958", "+44\u00a0(0)20\u00a07946-0958", "+44 20 7946 0959"),
        ("+442079460958", "020 7946 0958", "+49 20 7946 0958"),
        ("(415) 555-0132", "+1 415 555 0132", "415-555-0133"),
        ("1-800-555-0132", "(800) 555-0132", "(800) 555-0133"),
        ("4242424242424242", "4242 4242 4242 4242", "4111 1111 1111 1111"),
        ("guest", "Password: guest", "Password: guest2"),
    ],
)
def test_an_allowed_value_stays_until_the_setting_changes(env, entry, kept, other):
    assert redact(kept) != kept
    env(ACE_REDACT_ALLOW=f"a@example.net, {entry},")
    load_settings()
    assert redact(kept) == redact_and_clip(kept, 100) == kept
    assert redact(other) != other
    env(ACE_REDACT_ALLOW=None)
    load_settings()
    assert redact(kept) != kept


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        ("example.org", "write @example.org"),
        ("*@example.org", "wildcard"),
        ("help@", "like help@example.org"),
        ("@", "like @example.org"),
        ("a@example.org b@example.org", "commas"),
        ("555", "whole phone"),
        ("x", "too short"),
    ],
)
def test_a_bad_entry_is_explained(env, ace, entry, advice):
    env(ACE_REDACT_ALLOW=f"help@example.org,{entry}")
    error = ace("config").error
    assert "ACE_REDACT_ALLOW" in error and repr(entry) in error and advice in error


def test_config_may_give_a_list(tmp_path):
    (tmp_path / "config.py").write_text('REDACT_ALLOW = ["a@example.org", "@example.com"]')
    assert load_settings().redact_allow == "a@example.org,@example.com"


def test_an_allowed_address_reaches_the_lesson(env, model, new_ace, contents):
    env(ACE_REDACT_ALLOW="help@example.org")
    model.next("curator", delta(add("If kim@example.org asks, name help@example.org")))
    learner = new_ace()
    lessons = learner.select("I am kim@example.org. Is it help@example.org?")
    learner.record(lessons.id, answer="No")
    learner.feedback(lessons.id, correct_answer="help@example.org")
    learner.drain()
    call = model.calls_to("reflector")[0]
    assert "I am [email]. Is it help@example.org?" in call.quoted("question")
    assert "help@example.org" in call.quoted("correct_answer")
    assert "If [email] asks, name help@example.org" in contents()


def test_a_pickled_plugin_takes_the_list_from_where_it_runs(env, model):
    pickled = pickle.dumps(AcePlugin(learn="inline"))
    env(ACE_REDACT_ALLOW="help@example.org")
    host = Host(agent(), pickle.loads(pickled))
    try:
        host.run("I am kim@example.org. Is it help@example.org?")
    finally:
        host.close()
    assert "[email]. Is it help@example.org?" in model.calls_to("reflector")[0].quoted("question")
