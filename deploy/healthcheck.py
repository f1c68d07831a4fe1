"""The container's health check: exit with 0 if this container's server is serving. It reads the server's variables."""

import http.client
import os
import ssl
import sys

port = int(os.environ["BODYFOREST_HTTP"].rpartition(":")[2])
if os.environ.get("BODYFOREST_TLS_CERT"):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE  # the certificate does not name loopback
    if own_certificate := os.environ.get("BODYFOREST_HEALTHCHECK_PEM"):
        tls.load_cert_chain(own_certificate)
    connection: http.client.HTTPConnection = http.client.HTTPSConnection("127.0.0.1", port, timeout=4, context=tls)
else:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=4)
try:
    connection.request("GET", "/healthz")
    response = connection.getresponse()
except (OSError, http.client.HTTPException) as error:
    sys.exit(f"no answer on port {port}: {error}")
print(response.read().decode().strip())
sys.exit(response.status != http.HTTPStatus.OK)
