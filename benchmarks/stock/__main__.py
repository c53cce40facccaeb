"""The baseline as a program and as a node.

python -m benchmarks.stock run KIND FOLDER OUT
python -m benchmarks.stock serve KIND WORK DICOM_PORT WEB_PORT PACS_PORT [WARM_UP_FOLDER]

The node is pynetdicom's storage SCP and the standard library's web server. It syncs nothing, keeps no index, and takes
the end of an association or a request for the end of a study. Without a study to warm up on, it only receives.
"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import SimpleQueue
from threading import Thread
from uuid import uuid4

import pydicom

from benchmarks.stock import load_stock


def listen(work, dicom_port, web_port, arrived):
    from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, evt

    folders = {}

    def new_folder():
        (folder := work / uuid4().hex).mkdir()
        return folder

    def store(event):
        folders[event.assoc] = folder = folders.get(event.assoc) or new_folder()
        (folder / event.request.AffectedSOPInstanceUID).write_bytes(event.encoded_dataset())
        return 0

    class Stow(BaseHTTPRequestHandler):
        def do_POST(self):
            body, folder = self.rfile.read(int(self.headers["Content-Length"])), new_folder()
            for number, part in enumerate(body.split(f"--{self.headers.get_boundary()}".encode())[1:-1]):
                (folder / str(number)).write_bytes(part.partition(b"\r\n\r\n")[2][:-2])
            self.send_response(200)
            self.end_headers()
            arrived.put(folder)

    entity = AE()
    entity.maximum_pdu_size, entity.maximum_associations = 0, 64
    for context in AllStoragePresentationContexts:
        entity.add_supported_context(context.abstract_syntax, ALL_TRANSFER_SYNTAXES)
    handlers = [(evt.EVT_C_STORE, store), (evt.EVT_RELEASED, lambda event: arrived.put(folders.pop(event.assoc)))]
    entity.start_server(("127.0.0.1", dicom_port), block=False, evt_handlers=handlers)
    Thread(target=ThreadingHTTPServer(("127.0.0.1", web_port), Stow).serve_forever, daemon=True).start()


def send(folder, port):
    from pynetdicom import AE

    entity, results = AE(), [pydicom.dcmread(file) for file in folder.iterdir()]
    for result in results:
        entity.add_requested_context(result.SOPClassUID, result.file_meta.TransferSyntaxUID)
    link = entity.associate("127.0.0.1", port, ae_title="PACS")
    for result in results:
        link.send_c_store(result)
    link.release()


def serve(kind, work, dicom_port, web_port, pacs_port, warm_up=None):
    arrived, stock = SimpleQueue(), warm_up and load_stock(kind)
    if stock:
        stock.run(Path(warm_up), Path(work, "warm"))
    listen(Path(work), int(dicom_port), int(web_port), arrived)
    while folder := arrived.get():
        if stock:
            stock.run(folder, out := folder.with_suffix(".out"))
            send(out, int(pacs_port))


def run(kind, folder, out):
    load_stock(kind).run(Path(folder), Path(out))


if __name__ == "__main__":
    {"run": run, "serve": serve}[sys.argv[1]](*sys.argv[2:])
