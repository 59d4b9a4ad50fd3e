"""Rewriting the Secrets of a cluster that has so many that their list expires on the way."""

from _k8s_formula.api.client import ApiError
from _k8s_formula.credentials import encryption


class ExpiringList:
    """Serves one Secret on each page, and refuses the token of the third page once."""

    def __init__(self):
        self.has_expired, self.replaced = False, []

    def get(self, path, **query):
        number = int(query["continue"] or 0)
        if number == 2 and not self.has_expired:
            self.has_expired = True
            raise ApiError(410, "The provided continue parameter is too old")
        item = {"metadata": {"namespace": "default", "name": f"s{number}", "uid": str(number)}}
        return {"items": [item], "metadata": {"continue": str(number + 1)} if number < 3 else {}}

    def replace(self, path, secret):
        self.replaced.append(secret["metadata"]["name"])

    def delete(self, path):
        pass

    def create(self, path, body):
        pass


def test_each_secret_is_rewritten_once_although_the_list_expires(monkeypatch):
    monkeypatch.setattr(encryption, "published", lambda client: {"ctl01": ["key1:abc"]})
    server = ExpiringList()
    assert encryption.rewrite(server, ["ctl01"]) == ("key1", 4)
    assert (server.has_expired, server.replaced) == (True, ["s0", "s1", "s2", "s3"])
