import pytest

from harness.process.secret_values import in_file, opaque_tokens

VALUE = "s3cret-value-0123456789"
WORD = "f3Kq8ZpL2mX7vB9nR4tW"
LINE = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"


@pytest.mark.parametrize(
    ("name", "text", "secret"),
    [
        (".env", f'A="never closed\nexport API_KEY={VALUE} # mine\n', VALUE),
        (".env", f"# OLD_TOKEN={VALUE}\r\n", VALUE),
        (".env", "PASSWORD='a b#c(d);e&f 0123456789'\r\n", "a b#c(d);e&f 0123456789"),
        (".env", f'AUTH_HEADER="Bearer {VALUE}"', VALUE),
        (".env", "CACHE=redis://:p%40ss-word-0123456789@host", "p@ss-word-0123456789"),
        (".env", "DB=postgres://app:hunter2@db.example/app", "postgres://app:hunter2@db.example/app"),
        (".env", f"HOOK=https://example.com/?a=1&token={VALUE}&b=2", VALUE),
        (".env", f'DB="Server=db;Password={VALUE};Port=1"', VALUE),
        (".env", f'PRIVATE_KEY="-----BEGIN KEY-----\n{LINE}\n-----END KEY-----"', LINE),
        (".env", f"PRIVATE_KEY=-----BEGIN KEY-----\\n{LINE}\\n-----END KEY-----", LINE),
        (".env", "SECRET_URL=https://example.com/9f8e7d6c5b", "https://example.com/9f8e7d6c5b"),
        (".env", f"TOKEN_URL=https://example.com/?token={VALUE}", VALUE),
        (".env", f"S3_KEY={LINE}", LINE),
        (".npmrc", f"//registry.example/:_authToken={VALUE}", VALUE),
        ("local.json", f'{{"client_secret": "{VALUE}", "port": 1}}', VALUE),
        ("local.yml", f"service:\n  api-key: {VALUE}\n", VALUE),
        ("local.py", f"SECRET_KEY = '{VALUE}'\n", VALUE),
        ("settings.xml", f"<server><password>{VALUE}</password></server>", VALUE),
        ("master.key", f"{VALUE}\n", VALUE),
        ("Web.config", f'<add key="Db:Password" value="{VALUE}"/>', VALUE),
        ("config.php", f"return ['db_password' => '{VALUE}'];", VALUE),
        ("Keys.plist", f"<key>API_KEY</key>\n<string>{WORD}</string>", WORD),
        ("pod.yaml", f"- name: DB_PASSWORD\n  value: {WORD}\n", WORD),
        ("local.yml", f"token: >-\n  {WORD}\n", WORD),
        ("local.json", f'{{"tokens": [\n"first",\n"{WORD}=="\n]}}', WORD),
        (".netrc", f"machine a.test login me password {WORD}", WORD),
        (".pgpass", f"db.test:5432:app:me:{WORD}", WORD),
        ("env.fish", f"set -x API_TOKEN {WORD}", WORD),
        ("call.http", f"Authorization: Bearer {WORD}", WORD),
        ("notes.txt", f"The token for staging is {WORD}", WORD),
        (".env", f"AUTH_LINK=https://app.test/in/{WORD}", f"https://app.test/in/{WORD}"),
        ("stripe", f"{WORD}\n", WORD),
        ("both.pem", f"Bag Attributes\n-----BEGIN PRIVATE KEY-----\n{LINE}\n-----END", LINE),
        pytest.param("large.env", "A=1\n" * 300_000 + f"API_KEY={VALUE}", VALUE, id="large"),
        ("id_rsa", f"-----BEGIN RSA PRIVATE KEY-----\n{LINE}\n", LINE),
    ],
)
def test_a_secret_is_read_as_people_write_it(tmp_path, name, text, secret):
    (tmp_path / name).write_bytes(text.encode())
    assert secret in {value for _, value in in_file(tmp_path / name)}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            ".env",
            f"BUCKET={VALUE}\nTOKEN=short1\nAPI_KEY=put-your-own-key-here\nKEY=${{OTHER_VARIABLE_12}}\n",
        ),
        (".env", "DB=postgres://postgres:postgres@localhost:5432/app"),
        ("local.py", "token = base64.urlsafe_b64encode(data)\n"),
        (".env", "AUTH_CALLBACK=http://localhost:3000/api/auth/callback"),
        ("version.txt", VALUE),
        ("try.py", "private_key: ed25519.Ed25519PrivateKey"),
        (".env", "JWT_SECRET=change-me-to-32-random-characters\nCACHE=redis://:pass123@localhost:6379/0"),
        (".env", "AWS_SECRET_ARN=arn:aws:secretsmanager:us-east-1:123456789012:secret:prod/database-2024"),
        (".env", "TOKEN_URL=https://login.test/72f988bf-86f1-41af-91ab-2d7cd011db47/oauth2/token"),
        (".env", f"# Get a token first\nPROJECT={WORD}\nAPI_KEY=\nBUILD='{WORD}'\nPUBLIC_KEY={WORD}"),
        ("app.xml", f'<password>short</password><id>{WORD}</id><add key="Bucket" value="{WORD}"/>'),
        ("secrets.yml", f"client_id: {WORD}"),
    ],
)
def test_ordinary_values_are_no_secrets(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert not list(in_file(tmp_path / name))


def test_an_opaque_token_counts_under_any_name_but_that_of_an_identifier():
    secret = {"STRIPE_SK": f"sk_live_{WORD}", "MAPS": WORD, "MAILER": "0f3a9c41d27be6580f3a9c41d27be658"}
    plain = {"CLIENT_ID": WORD, "NEXT_PUBLIC_MAPS": WORD, "STRIPE": f"pk_live_{WORD}", "GIT_SHA": WORD}
    plain |= {"CDN": "d1a2b3c4d5e6f7.cdn.test", "LLM": "some-model-4-5-20250929", "API": f"https://{WORD}"}
    assert dict(opaque_tokens("".join(f"{k}={v}\n" for k, v in (secret | plain).items()))) == secret
    assert dict(opaque_tokens(f"RPC_URL=https://node.test/v2/{WORD}")) == {"RPC_URL": WORD}
    assert not dict(opaque_tokens(f"SOURCE=https://git.test/acme/app/commit/{WORD}"))


@pytest.mark.parametrize(
    ("start", "counts"),
    [
        ("ROADMAP=https://docs.office.test/spreadsheets/d/", False),
        ("HANDBOOK_URL=https://notion.test/acme/Handbook-", False),
        ("FEEDBACK_FORM=https://ask.test/to/", False),
        ("ALERTS=https://hooks.chat.test/channel/", True),
        ("SHEET_API=https://rows.test/v1/", True),
        ("CALENDAR=https://time.test/private/", True),
    ],
)
def test_the_id_at_the_end_of_a_link_to_a_document_is_no_token(start, counts):
    assert bool(dict(opaque_tokens(start + WORD))) == counts
