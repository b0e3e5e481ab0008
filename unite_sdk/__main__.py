from unite_sdk.cli import main

main()
