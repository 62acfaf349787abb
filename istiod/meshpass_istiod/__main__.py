from meshpass_istiod.main import main

main()
