"""The command `meshpass graph`.

`command.py` asks istiod who calls whom, and `output.py` prints the answer.
"""
