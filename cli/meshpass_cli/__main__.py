from meshpass_cli.main import main

main()
