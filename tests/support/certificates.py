"""A throw-away certificate authority."""

import trustme


def write_certificates(folder):
    """ca.pem, and a .pem and a .key for each of server, client, and a stranger whom another authority signed."""
    ours = trustme.CA()
    ours.cert_pem.write_to_path(folder / "ca.pem")
    for name, authority in (("server", ours), ("client", ours), ("stranger", trustme.CA())):
        issued = authority.issue_cert("127.0.0.1", "localhost")
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
        issued.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder
