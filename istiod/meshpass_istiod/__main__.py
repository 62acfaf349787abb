from meshpass_istiod.app.main import main

main()
