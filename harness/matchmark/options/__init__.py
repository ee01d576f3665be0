"""Option declarations, from which CLI flags, experiment file keys and API keywords derive.

An option is declared once, in the group whose commands accept it, and is read as an attribute.
"""
