"""What the agent decides from its settings before it starts anything.

`start_plan` says where the identity comes from and which servers are dialled. `node` is the proxy's
description for discovery.
"""
