"""Reads a timestamp authority's reply."""

from typing import Annotated

from cryptography.hazmat import asn1
from rfc3161_client import PKIStatus, TimeStampResponse, decode_timestamp_response


class UnusableReply(ValueError):
    """It is at fault whichever certificate is trusted."""


@asn1.sequence
class SignedData:
    version: int
    digests: asn1.TLV
    content: asn1.TLV
    certificates: Annotated[list[asn1.TLV] | None, asn1.Implicit(0)]
    revocations: Annotated[list[asn1.TLV] | None, asn1.Implicit(1)]
    signers: asn1.TLV


@asn1.sequence
class Token:
    kind: asn1.TLV
    signed: Annotated[SignedData, asn1.Explicit(0)]


@asn1.sequence
class Reply:
    status: asn1.TLV
    token: Token | None


def read_reply(proof: bytes, entry_hash: str) -> TimeStampResponse:
    try:
        reply = asn1.decode_der(Reply, proof)
        if reply.token and reply.token.signed.certificates:
            # DER wants them sorted, as does the library, but DigiCert and others send them in the order of the chain.
            # No signature covers that order.
            reply.token.signed.certificates.sort(key=asn1.encode_der)
        response = decode_timestamp_response(asn1.encode_der(reply))
    except ValueError as error:
        raise UnusableReply(f"it is not an RFC 3161 reply in DER: {error}") from None
    if response.status != PKIStatus.GRANTED:
        raise UnusableReply(
            " ".join([f"the request was not granted, with status {response.status}", *response.status_string])
        )
    if response.tst_info.message_imprint.message.hex() != entry_hash:
        raise UnusableReply("it stamps something other than the entry")
    return response
