"""An issuer's key in an HSM, which istiod reaches through PKCS#11.

Only a child process loads the vendor's module. So a module that hangs or crashes cannot stop
istiod, and the PIN is never in istiod's memory.
"""
