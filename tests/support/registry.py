"""A plain HTTP client of the schema registry, and Avro schemas to give it."""

import base64
import http.client
import json
from contextlib import closing
from urllib.parse import quote, urlencode, urlsplit

TEXT = {"type": "string"}
OPTIONAL = {"type": ["null", "string"], "default": None}


def record(name="Order", **fields):
    """An Avro record. It is in canonical form, so the registry gives it back as it is."""
    listed = [{"name": field, **kind} for field, kind in fields.items()]
    return json.dumps({"type": "record", "name": name, "fields": listed}, separators=(",", ":"))


def reference(name, subject, version=1):
    return {"name": name, "subject": subject, "version": version}


class Refused(Exception):
    def __init__(self, status, body):
        super().__init__(status, body)
        self.code, self.message = body["error_code"], body["message"]
        assert str(self.code).startswith(str(status))


def refusal(call, *arguments, **options):
    """The code with which the call is refused."""
    try:
        result = call(*arguments, **options)
    except Refused as error:
        return error.code
    raise AssertionError(f"it gave {result}")


class Registry:
    def __init__(self, url, login=None, **headers):
        self.url = url
        self._headers = headers
        if login:
            proof = base64.b64encode(":".join(login).encode()).decode()
            self._headers["Authorization"] = f"Basic {proof}"

    def request(self, method, path, body=None, **query):
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body)
        target = f"{path}?{urlencode(query, doseq=True)}" if query else path
        with closing(http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=60)) as link:
            link.request(method, target, body, self._headers)
            reply = link.getresponse()
            result = json.loads(reply.read() or "null")
        if reply.status >= 400:
            raise Refused(reply.status, result)
        return result

    def get(self, path, **query):
        return self.request("GET", path, **query)

    def delete(self, path, **query):
        return self.request("DELETE", path, **query)

    def put(self, path, **body):
        return self.request("PUT", path, body)

    def post(self, path, schema, **body):
        return self.request("POST", path, {"schema": schema, **body})

    def register(self, subject, schema, **body):
        """The id."""
        return self.post(f"/subjects/{quote(subject, safe='')}/versions", schema, **body)["id"]

    def purge(self, path):
        self.delete(path)
        return self.delete(path, permanent=True)
