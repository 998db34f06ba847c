"""Prints what an etcd member holds and whether it leads. It runs inside the control network."""

import json
import sys
from contextlib import closing

from aidc_controller.store.etcd.cluster import Cluster, Location, get, with_retries

if __name__ == "__main__":
    with closing(Cluster(store := Location.parse(sys.argv[1]), 2)) as cluster:
        items = with_retries(lambda: cluster.transact([get(*store.span, keys_only=True)])).items
        status = cluster.post("maintenance/status", {})
    revisions = {item.key.removeprefix(store.key("")): item.revision for item in items}
    leads = status["leader"] == status["header"]["member_id"]
    print(json.dumps({"revisions": revisions, "leads": leads}))
