from crlkit.cli.main import main

main()
