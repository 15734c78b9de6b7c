"""Which of the variables that a tool is given are taken for secrets."""

import pytest

from nod.masking import looks_secret, whose_secret

SECRET = """
PGPASSWORD=shop-db1 MYSQL_PWD=Qw81kq DB_PASS=/a/b.cd DB_PASSWORD_PROD=hunter22 REDISCLI_AUTH=Op81kq0L
SSHPASS=Qw81kq DB_PW=Qw81kq DSN=shop:Qw81kq@tcp(db)/shop
DATABASE_URL=postgres://app:pw@db/x GH_PAT=Ui81kq0Lmn6Ui81kq0 API_TOKEN=3f2b8c1e-9a4d-4e7b-b1c6-5d0e7f8a9b2c
AWS_SECRET_ACCESS_KEY=/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY DD_APP_KEY=0123abcd4567ef890123
"""
ORDINARY = """
TLS_SECRET=shop-tls TLS_SECRET=shop-frontend-tls-2026 KEY_VAULT=kv-prod-westeurope-1 CACHE_KEY=release-2026
PARTITION_KEY=customer_account_id USE_AUTH=Enabled AZURE_TOKEN_CREDENTIALS=ManagedIdentityCredential
SSH_KEY=/home/nod/.ssh/id_ed25519 GOOGLE_APPLICATION_CREDENTIALS=keys/shop-3fa9c1d2e4b5.json
TOKEN_URL=https://id.example/3fa9c1d2e4b5 KMS_KEY_ID=3f2b8c1e-9a4d-4e7b-b1c6-5d0e7f8a9b2c
PASSWORD_FILE=/run/x9f3k2/pw PASSWORD_SECRET_NAME=shop-db PGPASSWORD=postgres PGPASSWORD=a1b2
"""


@pytest.mark.parametrize("setting", (SECRET + ORDINARY).split())
def test_the_guess(monkeypatch, setting):
    name, value = setting.split("=")
    monkeypatch.setenv(name, value)
    assert looks_secret(name) == (setting in SECRET.split())


def test_an_error_can_name_the_variable(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:orders_service@db/x")
    assert whose_secret("Restart orders_service.", ["UNSET", "DATABASE_URL"]) == "a secret from DATABASE_URL"
