#!py


def run():
    print("what a file prints is not its answer")
    total = sum(data["numbers"])
    return {"sum": {"local.test.arg_clean": [{"tgt": "db-1"}, {"arg": [total, {"of": tag}]}]}}
