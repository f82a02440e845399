# podman build -t localhost/cachelet:0.1.0 .     (docker: add -f Containerfile)
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY agent agent
RUN python -m venv --without-pip /opt/cachelet \
 && pip --python /opt/cachelet/bin/python install --no-cache-dir --constraint constraints.txt .
# Much of the bytes, and never loaded: the agent speaks raw JSON.
RUN cd /opt/cachelet/lib/python3.11/site-packages && rm -r kubernetes/aio kubernetes/client/api

FROM python:3.11-slim
LABEL org.opencontainers.image.title=cachelet org.opencontainers.image.licenses=Apache-2.0
# The base image has no bytecode, and on a read-only root every start would compile the standard library again.
RUN python -m compileall -q -x 'site-packages|test|idlelib|lib2to3|tkinter' /usr/local/lib/python3.11
COPY --from=build /opt/cachelet /opt/cachelet
ENV PATH=/opt/cachelet/bin:$PATH
ENTRYPOINT ["cachelet"]
