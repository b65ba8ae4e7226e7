"""Tokens and policies."""

from steppe_model.acl import AclPolicy, AclToken
from steppe_server.http.shapes import Json
from steppe_server.http.values import time_text


def token_stub(token: AclToken) -> Json:
    return {
        "AccessorID": token.id,
        "Name": token.name,
        "Type": token.type,
        "Policies": token.policies or None,
        "Roles": None,
        "Global": True,
        "CreateTime": time_text(token.create_time),
        "ExpirationTime": time_text(token.expires),
        "CreateIndex": token.create_index,
        "ModifyIndex": token.modify_index,
    }


def token_json(token: AclToken, secret: str) -> Json:
    return token_stub(token) | {"SecretID": secret}


def policy_stub(policy: AclPolicy) -> Json:
    job = {"Namespace": policy.job_namespace, "JobID": policy.job_id, "Group": "", "Task": ""}
    return {
        "Name": policy.name,
        "Description": policy.description,
        "JobACL": job if policy.job_id else None,
        "CreateIndex": policy.create_index,
        "ModifyIndex": policy.modify_index,
    }


def policy_json(policy: AclPolicy) -> Json:
    return policy_stub(policy) | {"Rules": policy.rules}
