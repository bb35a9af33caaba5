"""Certificates, tokens and settings for brokers that are protected."""

import functools
import hashlib
import json

import jwt
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import pkcs12
from klamm.broker.config.keys.security import STANDARD_AUTHORIZER
from klamm.protocol.acl import Operation, PatternType, Permission, ResourceType
from klamm.protocol.messages.create_acls import AclCreation

PASSWORDS = {"admin": "admin-s3cret", "alice": "alice-s3cret", "bob": "bob-s3cret"}
WITH_PASSWORDS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
HOSTS = ("localhost", "127.0.0.1", "broker-1", "broker-2", "broker-3")
ACLS_ON = {"authorizer.class.name": STANDARD_AUTHORIZER, "super.users": "User:admin"}
_MODULES = {
    "PLAIN": "plain.PlainLoginModule",
    "SCRAM": "scram.ScramLoginModule",
    "OAUTH": "oauthbearer.OAuthBearerLoginModule",
}


@functools.cache
def authority(name):
    return trustme.CA(organization_name=name)


def trusting(name="trusted"):
    pem = authority(name).cert_pem.bytes().decode()
    return {"ssl.truststore.type": "PEM", "ssl.truststore.certificates": pem}


def identity(user, issuer="trusted"):
    """A key and its certificate, whose subject is `CN=user,OU=tests,O=klamm`."""
    return _issue(user, issuer)


@functools.cache
def _issue(user, issuer):
    leaf = authority(issuer).issue_cert(
        *HOSTS, common_name=user, organization_name="klamm", organization_unit_name="tests"
    )
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None)
    return key, x509.load_pem_x509_certificate(leaf.cert_chain_pems[0].bytes())


def showing(user, issuer="trusted", password=None):
    key, certificate = identity(user, issuer)
    lock = serialization.BestAvailableEncryption(password.encode()) if password else None
    pem = serialization.Encoding.PEM
    form = serialization.PrivateFormat.PKCS8
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": key.private_bytes(
            pem, form, lock or serialization.NoEncryption()
        ).decode(),
        "ssl.keystore.certificate.chain": certificate.public_bytes(pem).decode(),
    }


def write_pkcs12(path, user, password):
    lock = serialization.BestAvailableEncryption(password.encode())
    path.write_bytes(pkcs12.serialize_key_and_certificates(b"key", *identity(user), None, lock))
    return str(path)


def write_jks(path, password, key_of=None, trusts=None):
    """compat checks the reader against stores that Java's keytool wrote."""
    secret, der = password.encode("utf-16-be"), serialization.Encoding.DER

    def sized(data, width=4):
        return len(data).to_bytes(width) + data

    def entry(kind, body, certificate):
        head = kind.to_bytes(4) + sized(b"name", 2) + bytes(8)
        return head + body + sized(b"X.509", 2) + sized(certificate.public_bytes(der))

    entries = []
    if trusts:
        pem = authority(trusts).cert_pem.bytes()
        entries.append(entry(2, b"", x509.load_pem_x509_certificate(pem)))
    if key_of:
        key, certificate = identity(key_of)
        form = serialization.PrivateFormat.PKCS8
        plain, pad = key.private_bytes(der, form, serialization.NoEncryption()), bytes(20)
        while len(pad) < 20 + len(plain):
            pad += hashlib.sha1(secret + pad[-20:]).digest()
        cipher = bytes(a ^ b for a, b in zip(plain, pad[20:], strict=False))
        sealed = pad[:20] + cipher + hashlib.sha1(secret + plain).digest()
        algorithm = bytes.fromhex("300e060a2b060104012a021101010500")
        locked = b"\x30\x82" + sized(algorithm + b"\x04\x82" + sized(sealed, 2), 2)
        entries.append(entry(1, sized(locked) + (1).to_bytes(4), certificate))
    content = bytes.fromhex("feedfeed00000002") + len(entries).to_bytes(4) + b"".join(entries)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content + hashlib.sha1(secret + b"Mighty Aphrodite" + content).digest())
    return str(path)


def jaas(mechanism, **options):
    listed = " ".join(f'{name}="{text}"' for name, text in options.items())
    return f"org.apache.kafka.common.security.{_MODULES[mechanism[:5]]} required {listed};"


def sasl_settings(listener, between_brokers="PLAIN", mechanisms=WITH_PASSWORDS):
    users = {f"user_{user}": password for user, password in PASSWORDS.items()}
    return {
        "sasl.enabled.mechanisms": ",".join(mechanisms),
        "sasl.mechanism.inter.broker.protocol": between_brokers,
    } | {
        f"listener.name.{listener}.{name}.sasl.jaas.config".lower(): jaas(
            name, username="admin", password=PASSWORDS["admin"], **users
        )
        for name in WITH_PASSWORDS
    }


def protected(protocol, between_brokers="PLAIN"):
    """Settings that give the listener named PLAINTEXT another protocol."""
    settings = {"listener.security.protocol.map": f"PLAINTEXT:{protocol}"}
    if protocol.endswith("SSL"):
        settings |= showing("broker") | trusting()
    if protocol.startswith("SASL"):
        settings |= sasl_settings("PLAINTEXT", between_brokers)
    return settings


def as_user(user, mechanism="PLAIN", protocol="SASL_PLAINTEXT", password=None):
    """A client's properties."""
    return {
        "security.protocol": protocol,
        "sasl.mechanism": mechanism,
        "sasl.jaas.config": jaas(mechanism, username=user, password=password or PASSWORDS[user]),
    } | trusting()


@functools.cache
def signing_key(name):
    return rsa.generate_private_key(65537, 2048)


def key_set(*names):
    public = (jwt.algorithms.RSAAlgorithm.to_jwk(signing_key(n).public_key(), True) for n in names)
    keys = [key | {"kid": name, "alg": "RS256"} for key, name in zip(public, names, strict=True)]
    return json.dumps({"keys": keys})


def token(user, now, key="first", signer=None, **claims):
    """`now` is in seconds. A claim of None is left out."""
    claims = {"sub": user, "iat": now, "exp": now + 3600, "aud": "kafka", "iss": "us"} | claims
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, signing_key(signer or key), "RS256", {"kid": key})


def acl(user, operation, name, kind=ResourceType.TOPIC, *, deny=False, prefix=False, host="*"):
    return AclCreation(
        resource_type=kind,
        resource_name=name,
        resource_pattern_type=PatternType.PREFIXED if prefix else PatternType.LITERAL,
        principal=f"User:{user}",
        host=host,
        operation=Operation[operation],
        permission_type=Permission.DENY if deny else Permission.ALLOW,
    )
