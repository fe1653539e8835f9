"""Turns a message's text into HTML in which none of that text is markup."""
