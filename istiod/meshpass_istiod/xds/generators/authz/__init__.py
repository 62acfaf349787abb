"""Who may call a workload: the policies that select it, as filters for its proxy."""
