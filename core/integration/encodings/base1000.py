"""A sign, then digits in base 1000: shorter than decimal, with a larger vocabulary."""

from core.integration.encodings.digits import Digits


class Base1000(Digits):
    tails = 1000
