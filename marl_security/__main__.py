from marl_security.cli.main import main

main()
