"""An item of format 1 has to stay readable, whatever becomes of the structs in the model."""

from base64 import b64decode

ITEM = """
Y3ZpdGVtMQrcAQAAAAAAAAwBAAAAAAAAhQEAAAAAAABbSGdDgYtTzDzylrhzK4jw3AEAAAAAAAAMAQAAAAAAAIUBAAAAAAAAW0hnQ4GLU8w88pa4cyuI
8Ci1L/0gsI0AAFBxdW9ra2EifX0KAQCjjQpAKLUv/SBYjQIAMkUSGYAnboShJnmFWQjl78wnwRPu7LxU5qiMcwLDe+fGBIhw1LfaVoPjDvULQMybjuSG
ZhYmi8lCnDxH/UqoeVOgj+RsuR31uwp9FwEAVXBlKLUv/WBfADUIABZQOTGARWkDM9APMaTWTRd+Q+SCjaRSuCRSyaA2bDIjv7s7OdkkJSQVA0BmgmcU
NVR/I0hkLAArACoA/LvirPAp2ypUbt9PYXESPr8tSgeOwAs6BbzmNueyWmJAAXiwf11y5EHHgiHrCCC+jspL+Om/fW/3rXCDkjZEzmzd2UkR/1pGyez1
Y1FSRgSCUQrj97ECEj6XiTNb13X6Np1lnSaG1tHJm3IC4uugD62tQ9Vr1hJWxa6fNus1RBkKAUzk7GyLlb3YXDQWGgGihr1oUKE4MItb71MpAgtBcCbU
BuHT6SX8j8X/6wILAEozAAfkrDvCSG6jMRVeg2Rl3EajaVEbsOwaswwotS/9YIUAFQgAcs85NWBtc9TCFMJrxtPtsoLJBzBvEIUan3qLFMdItEQmL1Mi
38T2TiKJgBcSJBi0+QjoZWVQRUICFCIGEgkfH6urpJCAFAKBOJr9njdAoiwUmIycdBSDQwBQ/O9yPykbC6sEJKTzAA1QHO0baIaBG5UPuzzbb4T2zheM
MQ3paRVZWjI2xj1MvDPli7uwVHp1vqi0uKgToqmQoqizr4psX6zZxmc+n8PG00qbgXlb9s3asbxCR5QYlYiEtrTvnTW0Icek/RkEy0+1vukt5Ex7nQg8
GPvqZdrXVPHYbr8cGx5wzN6EHEPP+rdNCAACR0C7HuN4vswHmXFtNDgVFEz/VyED
"""


def test_a_stored_item_is_served_and_restored(home, archive, vault, run):
    (shelf := archive / "claude-code.0123456789abcdef").mkdir()
    (shelf / "0123456789abcdef.item").write_bytes(b64decode(ITEM))
    messages = vault.get_conversation("claude-code:s1")["messages"]
    assert [(message["kind"], message["text"]) for message in messages] == [
        ("prompt", "walrus"),
        ("tool_call", "Bash\nmake"),
        ("tool_result", "quokka"),
    ]
    assert vault.get_error_solutions("quokka")["results"][0]["command"] == "make"
    assert b64decode(vault.get_conversation_image("s1", 2, 0)["dataBase64"]) == b"png"
    assert (run("verify")[0], run("restore", "s1", "--to", home / "out")[0]) == (0, 0)
    assert (home / "out" / "projects" / "app" / "s1.jsonl").read_bytes().endswith(b'{"content": "quokka"}}\n')
