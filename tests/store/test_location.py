"""Parsing a trial's location. No test here opens a connection."""

import random
from pathlib import Path
from urllib.parse import quote

import pytest

from tsna_sdk import InvalidInput, locate

SECRET = "hunter2"
PUBLIC_URL = "postgresql://ada@127.0.0.1:1/trials#maize"
REJECTED_URLS = [
    "postgresql://ada:hunter2@127.0.0.1:1/trials",
    "postgresql://ada:hunter2/trials#maize",
    "postgresql://ada%3Ahunter2@127.0.0.1:1/trials#maize",
    "postgresql:/ada:hunter2@127.0.0.1:1/trials#maize",
    "postgresql:///ada:hunter2@127.0.0.1:1/trials#maize",
    "postgresql//ada:hunter2@127.0.0.1:1/trials#maize",
    "postgresql:ada:hunter2@127.0.0.1:1/trials#maize",
    r"postgresql:\\ada:hunter2@127.0.0.1:1\trials#maize",
    "ada:hunter2@127.0.0.1:1/trials#maize",
    "postgress://ada:hunter2@127.0.0.1:1/trials#maize",
    "mysql://ada:hunter2@127.0.0.1:1/trials#maize",
    "'postgresql://ada:hunter2@127.0.0.1:1/trials#maize'",
    "DATABASE_URL=postgresql://ada:hunter2@127.0.0.1:1/trials#maize",
    "--file=postgresql://ada:hunter2@127.0.0.1:1/trials#maize",
    "jdbc:postgresql://127.0.0.1:1/trials?user=ada&password=hunter2#maize",
    "host=127.0.0.1 port=1 user=ada password=hunter2",
    "password = hunter2 host=127.0.0.1",
    "Server=127.0.0.1;User Id=ada;Password=hunter2;",
    "postgresql://127.0.0.1:1/trials#maize?password=hunter2",
    "postgresql://127.0.0.1:1/trials&password=hunter2#maize",
    "postgresql://127.0.0.1:1/trials;password=P@hunter2#maize",
    "postgresql://127.0.0.1:1/trials?Password=P@hunter2#maize",
    "postgresql://127.0.0.1:1/trials?pwd=P@hunter2#maize",
    "postgresql://127.0.0.1:1/trials?sslpassword=hunter2#maize",
    "postgresql://127.0.0.1:1/trials?oauth_client_secret=hunter2#maize",
    "postgresql://127.0.0.1:1/trials?sslmode=require;password=hunter2#maize",
    "postgresql://127.0.0.1:1/trials?sslmode=require?password=P@hunter2#maize",
    "postgresql://127.0.0.1:1/trials?pgbouncer=true&password=P@hunter2#maize",
    "postgresql://127.0.0.1:1/?dbname=postgresql://ada:hunter2@127.0.0.1/trials#maize",
]


@pytest.mark.parametrize("scheme", ["postgres", "POSTGRESQL", "postgresql+psycopg", "postgres+asyncpg"])
def test_scheme_is_normalized(scheme):
    assert str(locate(f"{scheme}://ada:{SECRET}@127.0.0.1:1/trials#maize")) == PUBLIC_URL


@pytest.mark.parametrize(
    "url",
    [
        "postgresql:///trials#maize",
        "postgresql://%2Fvar%2Frun%2Fpostgresql/trials#maize",
        "postgresql:///trials?host=/var/run/postgresql#maize",
        "postgresql://ada@[::1]:5432,db-2.example.org:5433/trials?target_session_attrs=read-write#maize-27",
        "postgresql://postgres.project@db.example.org/trials?options=endpoint%3Dep-1&sslmode=require#maize",
        "postgresql://ada%40tenant@db.example.org/trials?passfile=/home/ada/pgpass#maize",
        "postgresql://?service=trials#maize",
    ],
)
def test_url_without_password_is_unchanged(url):
    assert str(locate(url)) == url


@pytest.mark.parametrize("path", ["maize.tsna", r"C:\Users\ada@lab\maize.tsna", "postgres/a@b.tsna", "user=ada.tsna"])
def test_file_path_is_not_parsed_as_url(path):
    assert locate(path) == Path(path).absolute()


@pytest.mark.parametrize(
    ("template", "expected_url"),
    [
        ("postgresql://ada:{}@db/trials#maize", "postgresql://ada@db/trials#maize"),
        ("postgresql://ada@tenant:{}@db/trials?port=1#maize", "postgresql://ada%40tenant@db/trials?port=1#maize"),
        ("postgresql://db:1/trials?user=ada&password={}#maize", "postgresql://db:1/trials?user=ada#maize"),
        ("postgresql://ada@db/trials?password={}&port=1#maize", "postgresql://ada@db/trials?port=1#maize"),
    ],
)
@pytest.mark.parametrize("escape", [str, lambda password: quote(password, safe="")], ids=["raw", "escaped"])
def test_password_with_delimiters_is_extracted(template, expected_url, escape):
    generator = random.Random(1)
    for _ in range(500):
        password = "".join(generator.choices("@:/?#&=;[] x1é", k=generator.randint(1, 10)))
        address = locate(template.format(escape(password)))
        assert (str(address), address.password) == (expected_url, password)


@pytest.mark.parametrize("url", REJECTED_URLS)
def test_locate_rejects_url_without_showing_password(url):
    with pytest.raises(InvalidInput) as raised:
        locate(url)
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize("url", [*REJECTED_URLS, f"postgresql+psycopg://ada:{SECRET}@127.0.0.1:1/trials#maize"])
def test_usage_error_does_not_show_password(url, run_cli, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "restored after the test")
    assert SECRET not in "".join(run_cli("status", "maize.tsna", url)[1:])


def test_output_path_does_not_show_password(create_trial, tmp_path):
    with pytest.raises(InvalidInput) as raised:
        create_trial().backup(tmp_path / f"postgresql://ada:{SECRET}@127.0.0.1:1/trials#maize")
    assert SECRET not in str(raised.value)


def test_url_without_trial_name_shows_expected_form():
    with pytest.raises(InvalidInput, match="#TRIAL"):
        locate("postgresql://ada@127.0.0.1:1/trials")


def test_every_public_libpq_parameter_is_accepted():
    options = pytest.importorskip("psycopg").pq.Conninfo.get_defaults()
    names = [option.keyword.decode() for option in options if option.dispchar != b"*"]
    query = "&".join(f"{name}=1" for name in names if not name.startswith("scram_"))
    assert locate(f"postgresql://db/trials?{query}#maize").database == f"postgresql://db/trials?{query}"
