"""Discovery on demand: what a proxy has asked for, and what it is sent in answer, with no I/O.

istiod answers from its snapshot, and the agent from its copy while istiod is unreachable. Only
`names` is light enough for the agent to import at its start.
"""
