// The theme searches in a Web Worker, which a browser does not start for a page that was opened from a folder.
// There, this runs the worker's script in a hidden frame. The theme knows by this file's name that it need not fetch
// such an adapter from another host.

// As between a page and a Worker, a message arrives later, and as a copy.
function deliver(receiver, message) {
  const data = structuredClone(message);
  setTimeout(() => receiver.onmessage?.({ data }));
}

class FrameWorker {
  constructor(address) {
    this.frame = document.createElement("iframe");
    this.frame.hidden = true;
    document.body.append(this.frame);
    const scope = this.frame.contentWindow;
    scope.postMessage = (data) => deliver(this, data);
    const script = scope.document.createElement("script");
    script.src = address;
    this.started = new Promise((resolve) => script.addEventListener("load", resolve));
    scope.document.head.append(script);
  }

  postMessage(data) {
    this.started.then(() => deliver(this.frame.contentWindow, data));
  }

  terminate() {
    this.frame.remove();
  }
}

if (location.protocol === "file:") {
  window.Worker = FrameWorker;
}
