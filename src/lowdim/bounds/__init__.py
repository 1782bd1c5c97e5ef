"""Pure mathematics: how likely one pair is to fail, and what k that asks for.

docs/guarantees.md has the proofs. Throughout, a map is a matrix of unit-variance entries over
sqrt(divisor), and a pair's ratio is its squared distance after over its squared distance before.
"""
