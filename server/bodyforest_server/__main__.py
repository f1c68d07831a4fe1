from bodyforest_server.cli import main

main()
