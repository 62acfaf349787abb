from meshpass_agent.main import main

main()
