from meshpass_agent.app.main import main

main()
