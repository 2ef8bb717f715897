"""Drives the vendors' own libraries, so that a test can compare them with the gateway.

    sdks.py send CASE URL    makes one call to the loopback server at URL
    sdks.py sigv4            prints botocore's signature of the request on standard input
    sdks.py jwt KEY_FILE     has google-auth verify the JWT on standard input, and prints its claims

Every credential here is made up.
"""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

import anthropic
import openai
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from google.auth import jwt
from openai.providers import bedrock
from openai.providers import vertex as on_vertex

KEY = os.environ["MODEL_KEY"]
REGION = "us-east-1"
MESSAGES: Any = [{"role": "user", "content": "Grüß dich"}]


def messages(client: Any) -> None:
    client.messages.create(model="m", max_tokens=5, messages=MESSAGES)


def streamed(client: Any) -> None:
    list(client.messages.create(model="m", max_tokens=5, messages=MESSAGES, stream=True))


def counted(client: Any) -> None:
    client.messages.count_tokens(model="m", messages=MESSAGES)


def responses(client: openai.OpenAI) -> None:
    client.responses.create(model="m", input=MESSAGES)


def vertex(url: str) -> anthropic.AnthropicVertex:
    return anthropic.AnthropicVertex(
        region="us-east5", project_id="acme", access_token=KEY, base_url=f"{url}/v1"
    )


def vertex_for_openai(url: str) -> openai.OpenAI:
    root = f"{url}/v1/projects/acme/locations/us-east5/publishers/openai/v1"
    return openai.OpenAI(provider=on_vertex(base_url=root, token_provider=lambda: KEY))


def mantle(url: str, **login: Any) -> anthropic.AnthropicBedrockMantle:
    return anthropic.AnthropicBedrockMantle(aws_region=REGION, base_url=f"{url}/anthropic", **login)


def bedrock_runtime(url: str, **login: Any) -> openai.OpenAI:
    provider = bedrock(endpoint="runtime", region=REGION, base_url=f"{url}/openai/v1", **login)
    return openai.OpenAI(provider=provider)


CASES: dict[str, Callable[[str], None]] = {
    "mantle-signed": lambda url: messages(mantle(url)),
    "mantle-key": lambda url: messages(mantle(url, api_key=KEY)),
    "bedrock-signed": lambda url: responses(bedrock_runtime(url)),
    "bedrock-key": lambda url: responses(bedrock_runtime(url, api_key=KEY)),
    "vertex": lambda url: messages(vertex(url)),
    "vertex-stream": lambda url: streamed(vertex(url)),
    "vertex-count": lambda url: counted(vertex(url)),
    "vertex-openai": lambda url: responses(vertex_for_openai(url)),
    "foundry-key": lambda url: messages(
        anthropic.AnthropicFoundry(api_key=KEY, base_url=f"{url}/anthropic")
    ),
    "azure-key": lambda url: responses(
        openai.AzureOpenAI(api_key=KEY, base_url=f"{url}/openai/v1", api_version="v1")
    ),
}


def signature(request: Any) -> str:
    """Signs the headers that the request says are signed, for the time that it states."""
    headers = request["headers"]
    scope, signed, _ = headers["authorization"].split(", ")
    *_, region, service, _ = scope.split("/")
    names = signed.removeprefix("SignedHeaders=").split(";")

    again = AWSRequest(
        method="POST",
        url=f"http://{headers['host']}{request['path']}",
        data=request["body"].encode(),
        headers={name: headers[name] for name in names},
    )
    again.context["timestamp"] = headers["x-amz-date"]
    keys = Credentials(os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
    signer = SigV4Auth(keys, service, region)
    text = signer.string_to_sign(again, signer.canonical_request(again))
    return str(signer.signature(text, again))


def claims(token: str, key_file: str) -> Any:
    with open(key_file, encoding="utf-8-sig") as file:
        account = json.load(file)
    key = serialization.load_pem_private_key(account["private_key"].encode(), None).public_key()
    public = key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    certificates = {account["private_key_id"]: public}
    return jwt.decode(token, certificates, audience="https://oauth2.googleapis.com/token")


match sys.argv[1:]:
    case ["send", case, url]:
        CASES[case](url)
    case ["sigv4"]:
        print(signature(json.load(sys.stdin)))
    case ["jwt", key_file]:
        print(json.dumps(claims(sys.stdin.read().strip(), key_file)))
    case _:
        sys.exit(__doc__)
